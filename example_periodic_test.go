package shareq_test

import (
	"fmt"
	"log"
	"time"

	"github.com/shareq-go/shareq"
)

func ExampleTask_Schedule() {
	type Report struct{ Team string }
	sendReport := shareq.NewTask[Report]("report.send")
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}

	mux, nightly := shareq.NewMux(), shareq.Cron("30 2 * * *", berlin)
	err = sendReport.Schedule(mux, "sales-report", nightly, Report{Team: "sales"})
	if err != nil {
		log.Fatal(err)
	}

	// On 28 March the clocks go from 02:00 to 03:00.
	tick := time.Date(2027, time.March, 27, 0, 0, 0, 0, berlin)
	for range 3 {
		tick = nightly.Next(tick)
		fmt.Println(tick.Format(time.RFC822))
	}
	// Output:
	// 27 Mar 27 02:30 CET
	// 28 Mar 27 03:00 CEST
	// 29 Mar 27 02:30 CEST
}

func ExampleEvery() {
	started := time.Date(2027, time.March, 1, 10, 7, 0, 0, time.UTC)
	fmt.Println(shareq.Every(15 * time.Minute).Next(started).Format(time.TimeOnly))
	// Output: 10:15:00
}

func ExampleCron() {
	bill := shareq.NewTask[struct{}]("bill")
	fmt.Println(bill.Schedule(shareq.NewMux(), "bill", shareq.Cron("0 0 30 feb *", nil), struct{}{}))
	// Output: shareq: schedule "bill": no date matches the cron expression
}
