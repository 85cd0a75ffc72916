package stress

import (
	"flag"
	"log"
	"os"
	"testing"
	"time"
)

var patience = flag.Duration("patience", 3*time.Minute, "how long a benchmark waits for each thing that must happen")

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		run := runWorker
		if os.Getenv(batchVariable) != "" {
			run = runBatchSender
		} else if os.Getenv(databaseVariable) != "" {
			run = runRelay
		}
		if err := run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	_ = flag.Set("test.benchtime", "1x") // the benchmarks have sizes of their own
	m.Run()
}
