package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/shareq-go/shareq/bench/internal/riverconfig"
)

const kafkaScript = "../scripts/kafka"

var (
	postgresSettings = []string{"fsync=off", "synchronous_commit=off", "full_page_writes=off", "shared_buffers=512MB", "max_wal_size=4GB", "max_connections=200"}
	redisSettings    = []string{"--save", "", "--appendonly", "no"}
)

// output runs a command to its end. An error includes what it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// freePort returns a port that is free, as is the one that Kafka's controller would take.
// It looks below the ports that Linux gives to outgoing connections.
func freePort(from int) (string, error) {
	free := func(port int) bool {
		l, err := net.Listen("tcp", loopback(strconv.Itoa(port)))
		return err == nil && l.Close() == nil
	}
	for port := from; port < from+100; port++ {
		if free(port) && free(port+100) {
			return strconv.Itoa(port), nil
		}
	}
	return "", fmt.Errorf("no free port from %d to %d", from, from+99)
}

func loopback(port string) string { return "127.0.0.1:" + port }

func (b *bench) startKafka(ctx context.Context) error {
	port, err := freePort(27000)
	if err != nil {
		return err
	}
	script := func(ctx context.Context, args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, kafkaScript, args...)
		cmd.Env = append(os.Environ(), "KAFKA_PORT="+port, "KAFKA_DIR="+filepath.Join(b.dir, "kafka"))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a second Ctrl-C must not cut "down" short
		return output(cmd)
	}
	b.atExit(func(ctx context.Context) error {
		_, err := script(ctx, "down")
		return err
	})
	b.brokers, err = script(ctx, "up", strconv.Itoa(b.nodes))
	return err
}

func (b *bench) startPostgres(ctx context.Context) error {
	bin, err := postgresPrograms()
	if err != nil {
		return err
	}
	port, err := freePort(27200)
	if err != nil {
		return err
	}
	data := filepath.Join(b.dir, "postgres")
	owner, err := postgresFolder(data)
	if err != nil {
		return err
	}
	initdb := exec.CommandContext(ctx, filepath.Join(bin, "initdb"), "-D", data, "-U", "bench", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
	initdb.Dir, initdb.SysProcAttr = data, &syscall.SysProcAttr{Credential: owner}
	if _, err := output(initdb); err != nil {
		return err
	}

	b.postgres = loopback(port)
	if b.pool, err = riverconfig.Pool(ctx, b.postgres); err != nil {
		return err
	}
	server := exec.Command(filepath.Join(bin, "postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "")
	for _, setting := range postgresSettings {
		server.Args = append(server.Args, "-c", setting)
	}
	if err := b.serve(ctx, server, owner, b.pool.Ping); err != nil {
		return err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(b.pool), &rivermigrate.Config{Logger: riverconfig.Client().Logger})
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

// postgresPrograms returns their folder, which Debian keeps off the path.
func postgresPrograms() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New("initdb is not on the path; install PostgreSQL, or leave river out of -systems")
}

// postgresFolder makes the data folder and returns who must run the server, which refuses to be root.
func postgresFolder(path string) (*syscall.Credential, error) {
	if err := os.Mkdir(path, 0o700); err != nil || os.Geteuid() != 0 {
		return nil, err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(os.Chmod(filepath.Dir(path), 0o711), os.Chown(path, uid, gid))
}

func (b *bench) startRedis(ctx context.Context) error {
	port, err := freePort(27400)
	if err != nil {
		return err
	}
	b.redis = redis.NewClient(&redis.Options{Addr: loopback(port)})
	server := exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--port", port}, redisSettings...)...)
	return b.serve(ctx, server, nil, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", loopback(port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// serve starts a server that ends with the benchmark, and waits until it answers.
func (b *bench) serve(ctx context.Context, server *exec.Cmd, owner *syscall.Credential, ping func(context.Context) error) error {
	logFile, err := os.Create(filepath.Join(b.dir, filepath.Base(server.Path)+".log"))
	if err != nil {
		return err
	}
	defer logFile.Close()
	server.Dir, server.Stdout, server.Stderr = b.dir, logFile, logFile
	server.SysProcAttr = &syscall.SysProcAttr{Credential: owner, Setpgid: true, Pdeathsig: syscall.SIGINT}
	if err := server.Start(); err != nil {
		return err
	}
	b.atExit(func(context.Context) error { return errors.Join(server.Process.Signal(syscall.SIGINT), server.Wait()) })

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for ping(ctx) != nil {
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			said, _ := os.ReadFile(logFile.Name())
			return fmt.Errorf("%s does not answer: %w\n%s", server.Path, err, said)
		}
	}
	return nil
}
