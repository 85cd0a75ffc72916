package cli

import (
	"cmp"
	"context"
	"errors"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/settings"
)

// variables is the workers' settings that say where a queue is.
type variables struct {
	settings.Connection
	Queue           string          `env:"QUEUE"`
	Queues          settings.Queues `env:"QUEUES"`
	Group           string          `env:"GROUP"`
	DeadLetterTopic string          `env:"DEAD_LETTER_TOPIC"`
	DisableTimers   bool            `env:"DISABLE_TIMERS"`
	StartAtLatest   bool            `env:"START_AT_LATEST"`
	SealDir         string          `env:"SEAL_DIR"`
}

// variableFlag is a flag that overrides the variable of the same name. The password
// and the client secret have none, because other users can read a command line.
type variableFlag struct {
	name, usage string
	text        *string
	toggle      *bool
}

func (v *variables) flags() []variableFlag {
	return []variableFlag{
		{"brokers", "`host:port` of one or more brokers, between commas", &v.Brokers, nil},
		{"queue", "the queue's `topic`, in place of the QUEUE argument", &v.Queue, nil},
		{"group", "the workers' `group` (default: the queue's name)", &v.Group, nil},
		{"dead-letter-topic", "the workers' dead-letter `topic` (default: QUEUE.dlq)", &v.DeadLetterTopic, nil},
		{"disable-timers", "the workers have no retry and timers topics", nil, &v.DisableTimers},
		{"start-at-latest", "a new group starts after the jobs that are there", nil, &v.StartAtLatest},
		{sealDirFlag, sealDirUsage, &v.SealDir, nil},
		{"tls", "connect with TLS; any other TLS flag implies it", nil, &v.TLS},
		{"tls-ca-file", "PEM `file` of the authorities to trust", &v.TLSCAFile, nil},
		{"tls-cert-file", "PEM `file` of the client's certificate", &v.TLSCertFile, nil},
		{"tls-key-file", "PEM `file` of the client's key", &v.TLSKeyFile, nil},
		{"tls-server-name", "the `name` to expect in the brokers' certificates", &v.TLSServerName, nil},
		{"sasl-mechanism", "`name`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", &v.SASLMechanism, nil},
		{"sasl-username", "the `name` to log in with", &v.SASLUsername, nil},
		{"sasl-username-file", "`file` that holds the user name", &v.SASLUsernameFile, nil},
		{"sasl-password-file", "`file` that holds the password; or set SHAREQ_SASL_PASSWORD", &v.SASLPasswordFile, nil},
		{"sasl-oauth-token-file", "`file` that holds an OAuth access token", &v.OAuthTokenFile, nil},
		{"sasl-oauth-token-url", "the `url` that gives OAuth tokens for client credentials", &v.OAuthTokenURL, nil},
		{"sasl-oauth-client-id", "the OAuth client's `id`", &v.OAuthClientID, nil},
		{"sasl-oauth-client-secret-file", "`file` that holds the client's secret; or set SHAREQ_SASL_OAUTH_CLIENT_SECRET", &v.OAuthClientSecretFile, nil},
		{"sasl-oauth-scopes", "the `scopes` to ask for, between commas", &v.OAuthScopes, nil},
		{"sasl-oauth-audience", "the `audience` to ask for, if the provider wants one", &v.OAuthAudience, nil},
		{"sasl-oauth-extensions", "`name=value` pairs for the broker, between commas", &v.OAuthExtensions, nil},
	}
}

func addVariableFlags(cmd *cobra.Command) {
	for _, flag := range new(variables).flags() {
		if flag.text != nil {
			cmd.PersistentFlags().String(flag.name, "", flag.usage)
		} else {
			cmd.PersistentFlags().Bool(flag.name, false, flag.usage)
		}
	}
}

// override puts the flags that were given over the variables.
func (v *variables) override(flags *pflag.FlagSet) {
	// A flag also overrides the variable that gives the same thing another way.
	if flags.Changed("sasl-username") || flags.Changed("sasl-username-file") {
		v.SASLUsername, v.SASLUsernameFile = "", ""
	}
	if flags.Changed("sasl-password-file") {
		v.SASLPassword = ""
	}
	if flags.Changed("sasl-oauth-client-secret-file") {
		v.OAuthClientSecret = ""
	}
	if flags.Changed("sasl-oauth-token-file") || flags.Changed("sasl-oauth-token-url") {
		v.SASLMechanism, v.OAuthTokenFile, v.OAuthTokenURL = "OAUTHBEARER", "", ""
	}
	for _, flag := range v.flags() {
		switch given := flags.Lookup(flag.name); {
		case !given.Changed:
		case flag.text != nil:
			*flag.text = strings.TrimSpace(given.Value.String())
		default:
			*flag.toggle = given.Value.String() == "true"
		}
	}
}

// readConnection returns the variables, with flags applied, and a Config with only the connection and the keys.
func readConnection(flags *pflag.FlagSet) (variables, inspect.Config, error) {
	v, err := settings.Parse[variables](settings.Environment(settings.Prefix))
	if err != nil {
		return v, inspect.Config{}, usageError{err}
	}
	v.override(flags)
	for _, name := range []string{"queue", "group", sealDirFlag} {
		// It is most likely a shell variable that is not set, and the default would be other jobs than were meant, or plain ones.
		if given := flags.Lookup(name); given.Changed && strings.TrimSpace(given.Value.String()) == "" {
			return v, inspect.Config{}, usagef("--%s is empty", name)
		}
	}
	label := func(name string) string {
		switch flag := strings.ToLower(strings.ReplaceAll(name, "_", "-")); {
		case flags.Changed(flag):
			return "--" + flag
		case flags.Lookup(flag) != nil:
			return settings.Prefix + name + " (--" + flag + ")"
		}
		return settings.Prefix + name
	}
	brokers, opts, err := v.Resolve(label)
	keys, keysErr := settings.Keys(v.SealDir, label("SEAL_DIR"))
	return v, inspect.Config{Brokers: brokers, KafkaOptions: opts, Seal: keys}, errors.Join(err, keysErr)
}

// readTarget returns the queue that a command is about; queue is its argument, if it had one.
func readTarget(flags *pflag.FlagSet, queue string) (inspect.Config, error) {
	v, connection, err := readConnection(flags)
	if _, unreadable := errors.AsType[usageError](err); unreadable {
		return inspect.Config{}, err
	}
	if flags.Changed("queue") && queue != "" && queue != v.Queue {
		return inspect.Config{}, usagef("the queue is given twice, as %q and %q", queue, v.Queue)
	}
	switch queue = cmp.Or(queue, v.Queue); {
	case queue != "":
	case len(v.Queues) == 1 && v.Queues[0].Name != "":
		queue = v.Queues[0].Name
	case len(v.Queues) > 0:
		err = errors.Join(err, errors.New("SHAREQ_QUEUES stands for several queues; give one as an argument"))
	default:
		err = errors.Join(err, errors.New("no queue is named; give it as an argument, or set SHAREQ_QUEUE"))
	}
	if err != nil {
		return inspect.Config{}, usageError{err}
	}
	ordered := slices.ContainsFunc(v.Queues, func(q settings.Queue) bool { return q.Name == queue && q.Ordered })
	if flags.Changed("ordered") {
		ordered, _ = flags.GetBool("ordered") // it is one, since it was given
	}
	return inspect.Config{
		Brokers: connection.Brokers, KafkaOptions: connection.KafkaOptions, Queue: queue, Group: v.Group, DeadLetterTopic: v.DeadLetterTopic,
		DisableTimers: v.DisableTimers, StartAtLatest: v.StartAtLatest, Ordered: ordered, Seal: connection.Seal,
	}, nil
}

// namedQueues returns the queues that SHAREQ_QUEUES names, unless one queue is given otherwise.
func namedQueues(flags *pflag.FlagSet) (names []string) {
	v, _ := settings.Parse[variables](settings.Environment(settings.Prefix)) // readTarget reports any error
	if v.override(flags); v.Queue != "" {
		return nil
	}
	for _, queue := range v.Queues {
		if queue.Name != "" {
			names = append(names, queue.Name)
		}
	}
	return names
}

// onQueue completes a command whose only argument is the queue, which is optional.
func onQueue(cmd *cobra.Command, run func(context.Context, *inspect.Inspector) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return withInspector(cmd, args, run) }
	return cmd
}

func readQueueArg(cmd *cobra.Command, queueArg []string) (inspect.Config, error) {
	queue := strings.TrimSpace(strings.Join(queueArg, ""))
	if len(queueArg) > 0 && queue == "" { // most likely a shell variable that is not set
		return inspect.Config{}, usagef("the queue's name is empty")
	}
	return readTarget(cmd.Flags(), queue)
}

// withInspector has changes made in the name of the operating system's user.
func withInspector(cmd *cobra.Command, queueArg []string, run func(context.Context, *inspect.Inspector) error) error {
	cfg, err := readQueueArg(cmd, queueArg)
	if err != nil {
		return err
	}
	in, err := inspect.New(cfg)
	if err != nil {
		return usageError{err}
	}
	defer in.Close()
	ctx := cmd.Context()
	if account, err := user.Current(); err == nil { // a container's may have no name
		ctx = inspect.WithUser(ctx, account.Username)
	}
	return run(ctx, in)
}

// onQueueAnd completes a command whose arguments are the queue and then from least to most others. With --queue, they are only those.
func onQueueAnd(cmd *cobra.Command, least, most int, run func(_ context.Context, _ *inspect.Inspector, args []string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flag := cmd.Flags().Lookup("queue"); flag.Changed {
			args = append([]string{flag.Value.String()}, args...)
		}
		_, order, _ := strings.Cut(cmd.Use, " ")
		switch {
		case len(args) < 1+least:
			return usagef("an argument is missing; the order is %s", order)
		case len(args) > 1+most:
			return usagef("too many arguments; the order is %s, with quotes around any that has spaces", order)
		}
		return withInspector(cmd, args[:1], func(ctx context.Context, in *inspect.Inspector) error { return run(ctx, in, args[1:]) })
	}
	return cmd
}
