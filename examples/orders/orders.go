package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/step"
)

// shippingTime would be three days in a real shop.
const shippingTime = time.Second

type order struct {
	Card  string
	Items []string
}

var (
	fulfil  = shareq.NewTask[order]("order.fulfil", shareq.WithSteps(24*time.Hour))
	pack    = shareq.NewTask[string]("item.pack")
	shipped = step.NewSignal[string]("shipped") // its value is the carrier
)

// shop stands in for the services that an order needs.
type shop struct{ say func(id, text string) }

func (s shop) mux() *shareq.Mux {
	mux := shareq.NewMux()
	fulfil.Handle(mux, s.fulfil)
	pack.Handle(mux, func(_ context.Context, job shareq.Job[string]) error { return job.SetResult("a box of " + job.Args) })
	return mux
}

// fulfil runs again from the top after each wait, and the steps that are recorded then return at once.
func (s shop) fulfil(ctx context.Context, job shareq.Job[order]) error {
	charge, err := step.Do(ctx, "charge", func(ctx context.Context) (string, error) { return s.charge(job.ID, job.Args.Card, step.Key(ctx)) })
	if err != nil {
		return err
	}
	var items []shareq.Spec
	for _, item := range job.Args.Items {
		items = append(items, pack.Spec(item))
	}
	boxes, err := step.Call[string](ctx, "pack", items...)
	var carrier string
	if err == nil {
		carrier, err = shipped.Wait(ctx, "shipping", shippingTime)
	}
	if err != nil { // while the job only waits, this step does not run either
		return errors.Join(err, step.Run(ctx, "refund", func(context.Context) error {
			s.say(job.ID, "refunded "+charge)
			return nil
		}))
	}
	return job.SetResult(fmt.Sprintf("%q went by %s", boxes, carrier))
}

// charge would give the key to the payment provider, so that a crash during this step charges nothing twice.
func (s shop) charge(id, card, key string) (string, error) {
	if card == "expired" {
		return "", shareq.Permanent(errors.New("the card is declined"))
	}
	charge := "charge " + key[:6]
	s.say(id, "made "+charge)
	return charge, nil
}
