package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq/internal/settings"
	"github.com/shareq-go/shareq/seal"
)

const sealDirFlag, sealDirUsage = "seal-dir", "the `folder` with the keys of sealed jobs"

type keyJSON struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id,omitempty"`
	Erased bool   `json:"erased,omitempty"`
}

func (a *app) keysCommand() *cobra.Command {
	var yes bool
	erase := onKeys(&cobra.Command{
		Use:   "erase TENANT",
		Short: "Destroy a tenant's keys, and so all that was sealed with them, for good",
		Args:  cobra.ExactArgs(1),
	}, func(ctx context.Context, dir seal.Dir, tenant string) error {
		return a.eraseKeys(ctx, dir, tenant, yes)
	})
	erase.Flags().BoolVarP(&yes, "yes", "y", false, "ask no question")
	cmd := parent("keys", "Create, rotate or erase the keys that seal jobs",
		onKeys(&cobra.Command{
			Use:   "create [TENANT]",
			Short: "Make the first key of a tenant, or of the jobs that have none",
			Example: `  export SHAREQ_SEAL_DIR=/run/secrets/shareq
  shareq keys create
  shareq keys create acme`,
			Args: cobra.MaximumNArgs(1),
		}, func(_ context.Context, dir seal.Dir, tenant string) error {
			id, err := dir.Create(tenant)
			if errors.Is(err, fs.ErrExist) {
				return errors.New("there is a file of those keys already; `shareq keys rotate` adds one")
			}
			return a.printKey(tenant, id, err)
		}),
		onKeys(&cobra.Command{
			Use:   "rotate [TENANT]",
			Short: "Add a key for new jobs, and keep the others for the jobs that have them",
			Args:  cobra.MaximumNArgs(1),
		}, func(_ context.Context, dir seal.Dir, tenant string) error {
			id, err := dir.Rotate(tenant)
			return a.printKey(tenant, id, err)
		}), erase)
	cmd.PersistentFlags().String(sealDirFlag, "", sealDirUsage)
	return cmd
}

// onKeys completes a command whose argument, if it has one, is a tenant.
func onKeys(cmd *cobra.Command, run func(_ context.Context, _ seal.Dir, tenant string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		folder := settings.Environment(settings.Prefix).Value("SEAL_DIR")
		if flag := cmd.Flags().Lookup(sealDirFlag); flag.Changed {
			folder = strings.TrimSpace(flag.Value.String())
		}
		tenant := strings.TrimSpace(strings.Join(args, ""))
		switch {
		case folder == "":
			return usagef("no folder is named; give --%s, or set %sSEAL_DIR", sealDirFlag, settings.Prefix)
		case len(args) > 0 && tenant == "": // most likely a shell variable that is not set
			return usagef("the tenant's name is empty")
		}
		return run(cmd.Context(), seal.Dir(folder), tenant)
	}
	return cmd
}

func (a *app) printKey(tenant, id string, err error) error {
	switch {
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "seal: "))
	case a.json:
		return printJSON(&a.console, keyJSON{Tenant: tenant, ID: id})
	}
	a.printf("Made the key %s. Copy its file to the workers and then to the producers, which use it within a minute.", id)
	return nil
}

func (a *app) eraseKeys(ctx context.Context, dir seal.Dir, tenant string, yes bool) error {
	if !yes && !a.confirm(ctx, fmt.Sprintf("Destroy the keys of tenant %q? None of its jobs can then be run or read again.", tenant)) {
		return errors.New("not confirmed, so nothing was changed; answer y, or pass --yes")
	}
	if err := dir.Erase(tenant); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "seal: "))
	}
	if a.json {
		return printJSON(&a.console, keyJSON{Tenant: tenant, Erased: true})
	}
	a.printf("Erased the keys of tenant %q in this folder. Replace each other copy of its file with this one.", tenant)
	a.notef("Its jobs are cancelled as they come due; `shareq job cancel --tenant` ends them now. Delete its stored schedules too.")
	return nil
}
