package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/wire"
)

// parseMoment reads an RFC 3339 time, a date in UTC, or a duration that lies so far
// from now in a direction: -1 for ago, +1 for ahead.
func parseMoment(text string, direction time.Duration) (time.Time, error) {
	if d, err := display.ParseDuration(text); err == nil {
		return time.Now().Add(direction * d), nil
	}
	if date, err := time.Parse(time.DateOnly, strings.TrimSpace(text)); err == nil && !date.IsZero() { // zero is no bound
		return date, nil
	}
	t, err := wire.ParseTime([]byte(text))
	if err != nil || t.IsZero() {
		return t, fmt.Errorf("%.60q is not a time with a zone (2030-01-02T15:04:05Z), a date (2030-01-02) or a duration (2h, 7d)", text)
	}
	return t, nil
}

// flagFunc is a flag that a function takes in.
type flagFunc func(string) error

func (f flagFunc) Set(text string) error { return f(text) }
func (flagFunc) String() string          { return "" }
func (flagFunc) Type() string            { return "value" }

// parsedFlag returns a flag that stores what parse makes of it.
func parsedFlag[T any](into *T, parse func(string) (T, error)) flagFunc {
	return func(text string) (err error) {
		*into, err = parse(text)
		return err
	}
}

// parseName refuses a blank value, which is most likely a shell variable that is not set.
func parseName(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// listFlag returns a flag that may be repeated.
func listFlag(into *[]string) flagFunc {
	return func(text string) error {
		name, err := parseName(text)
		*into = append(*into, name)
		return err
	}
}

// headerFlag returns a flag that gathers the allowed values of each header.
func headerFlag(into *map[string][]string) flagFunc {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return errors.New("write it as name=value")
		}
		if *into == nil {
			*into = map[string][]string{}
		}
		(*into)[name] = append((*into)[name], value)
		if trimmed := strings.TrimSpace(value); trimmed != value {
			(*into)[name] = append((*into)[name], trimmed)
		}
		return nil
	}
}

// addJobFilter adds the flags that all listings of jobs share. what says which time they bound.
func addJobFilter(cmd *cobra.Command, filter *inspect.Filter, what string, direction time.Duration) {
	moment := func(text string) (time.Time, error) { return parseMoment(text, direction) }
	relative := map[time.Duration]string{-1: "ago", +1: "from now"}[direction]
	flags := cmd.Flags()
	flags.Var(listFlag(&filter.Kinds), "kind", "only jobs of this `kind`; may be repeated")
	flags.Var(listFlag(&filter.IDs), "id", "only the job with this `id`; may be repeated")
	flags.Var(listFlag(&filter.Tenants), "tenant", "only jobs of this `tenant`; may be repeated")
	flags.Var(parsedFlag(&filter.Batch, parseName), "batch", "only the members of the batch with this `id`")
	flags.VarP(headerFlag(&filter.Headers), "header", "H", "only jobs with this header, as `name=value`; may be repeated")
	flags.Var(parsedFlag(&filter.Since, moment), "since", "only jobs "+what+" at or after this `time`, date, or duration "+relative)
	flags.Var(parsedFlag(&filter.Until, moment), "until", "only jobs "+what+" before this `time`, date, or duration "+relative)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
			return usagef("--since (%s) is not before --until (%s)", formatTime(filter.Since), formatTime(filter.Until))
		}
		return nil
	}
}

func addTimerFilter(cmd *cobra.Command, filter *inspect.Filter) {
	addJobFilter(cmd, filter, "due", +1)
	add := func(name, usage string, state inspect.JobState) {
		cmd.Flags().BoolFunc(name, usage, func(text string) error {
			given, err := strconv.ParseBool(text)
			switch {
			case err != nil || !given:
				return errors.New("it takes no value")
			case filter.States != nil && filter.States[0] != state:
				return errors.New("choose --retrying or --scheduled")
			}
			filter.States = []inspect.JobState{state}
			return nil
		})
	}
	add("retrying", "only jobs of which a run has failed", inspect.JobRetrying)
	add("scheduled", "only jobs that are delayed or snoozed, and have not failed", inspect.JobScheduled)
}

var reasons = []string{
	string(shareq.ReasonPermanent), string(shareq.ReasonExhausted), string(shareq.ReasonUndecodable), string(shareq.ReasonMalformed),
	string(shareq.ReasonExpired), string(shareq.ReasonCrashed), string(shareq.ReasonDeliveryLimit), string(shareq.ReasonWaitTooLong),
	string(shareq.ReasonBadKey), string(shareq.ReasonBadCost), string(shareq.ReasonBadSeal), string(inspect.ReasonUnrecorded),
}

func addLetterFilter(cmd *cobra.Command, filter *inspect.Filter) {
	addJobFilter(cmd, filter, "that failed", -1)
	addChoiceFlag(cmd, "reason", "only letters with this `reason`; may be repeated", reasons, func(i int) {
		filter.Reasons = append(filter.Reasons, shareq.Reason(reasons[i]))
	})
}

var anyLetter = []inspect.JobState{inspect.JobDead, inspect.JobReplayed}

func addStateFlag(cmd *cobra.Command, filter *inspect.Filter) {
	states := [][]inspect.JobState{nil, {inspect.JobReplayed}, anyLetter}
	addChoiceFlag(cmd, "state", "only letters in this `state`: pending (the default), replayed or all", []string{"pending", "replayed", "all"},
		func(i int) { filter.States = states[i] })
}

func addChoiceFlag(cmd *cobra.Command, name, usage string, choices []string, choose func(index int)) {
	cmd.Flags().Var(flagFunc(func(text string) error {
		i := slices.Index(choices, strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text))))
		if i < 0 {
			return fmt.Errorf("choose from %s", strings.Join(choices, ", "))
		}
		choose(i)
		return nil
	}), name, usage)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
