package web

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/internal/display"
	"github.com/shareq-go/shareq/internal/rule"
	"github.com/shareq-go/shareq/internal/wire"
)

const shownTenants, shownLimits = 100, 200

type tenantsPage struct {
	Tenants    []inspect.Tenant
	AllHolding int // of those

	Limits     []limitRow
	MoreLimits int
}

// limitRow is a limit with its key redacted.
type limitRow struct {
	inspect.Limit
	ID       string
	IsHidden bool // its key is
}

// limitID names a limit in a link, where its key must not appear.
func limitID(l inspect.Limit) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", l.Rule, l.Key))
	return hex.EncodeToString(sum[:16])
}

func (r *request) limitRow(l inspect.Limit) limitRow {
	row := limitRow{Limit: l, ID: limitID(l)}
	row.Key = r.redactGateKey(r.Queue, "", l.Key)
	row.IsHidden = row.Key != l.Key
	return row
}

func loadTenants(ctx context.Context, r *request) (p tenantsPage, err error) {
	if p.Tenants, err = r.Queue.inspector.Tenants(ctx, shownTenants); err != nil {
		return p, err
	}
	for _, t := range p.Tenants {
		p.AllHolding += t.Holding
	}
	limits, err := r.Queue.inspector.Limits(ctx)
	p.MoreLimits = max(len(limits)-shownLimits, 0)
	for _, l := range limits[:len(limits)-p.MoreLimits] {
		p.Limits = append(p.Limits, r.limitRow(l))
	}
	return p, err
}

// The forms have pages of their own, since that of the tenants is redrawn as it changes.
type weightForm struct {
	Tenant, Weight string
	formTrouble
}

func loadWeightForm(_ context.Context, r *request) (weightForm, error) {
	return weightForm{Tenant: r.param("tenant"), Weight: r.param("weight")}, nil
}

func setWeight(r *request) {
	form := &weightForm{Tenant: r.param("tenant"), Weight: r.param("weight")}
	submit(r, "edit-weight", "Set a weight", form, &form.formTrouble, form.send)
}

func (f *weightForm) send(ctx context.Context, r *request) (next string, err error) {
	weight, err := display.ParseNumber(f.Weight)
	switch {
	case len(f.Tenant) > wire.MaxNameBytes:
		return "", badField("tenant", "A tenant has at most %d bytes.", wire.MaxNameBytes)
	case err != nil || weight < 1 || weight > rule.MaxWeight:
		return "", badField("weight", "The weight must be a whole number from 1 to %s.", display.Number(rule.MaxWeight))
	}
	err = r.Queue.inspector.SetWeight(ctx, f.Tenant, weight)
	r.logChange("set-weight", f.Tenant, err, slog.Int("weight", weight))
	return r.Queue.Link("tenants", "done", "weight-set"), err
}

// limitForm has an ID if it changes a limit that is set, whose rule and key it then only shows.
type limitForm struct {
	ID, Rule, Key, Limit string
	formTrouble
}

func loadLimitForm(ctx context.Context, r *request) (limitForm, error) {
	if r.param("id") == "" {
		return limitForm{Rule: r.param("rule")}, nil
	}
	limit, err := r.findLimit(ctx)
	return limitForm{ID: r.param("id"), Rule: limit.Rule, Key: r.limitRow(limit).Key, Limit: strconv.Itoa(limit.Limit)}, err
}

var errLimitIsGone = badInput("That limit is no longer set.")

func (r *request) findLimit(ctx context.Context) (inspect.Limit, error) {
	limits, err := r.Queue.inspector.Limits(ctx)
	if err != nil {
		return inspect.Limit{}, err
	}
	if i := slices.IndexFunc(limits, func(l inspect.Limit) bool { return limitID(l) == r.param("id") }); i >= 0 {
		return limits[i], nil
	}
	return inspect.Limit{}, errLimitIsGone
}

func setLimit(r *request) {
	form := &limitForm{ID: r.param("id"), Rule: r.param("rule"), Key: r.param("key"), Limit: r.param("limit")}
	submit(r, "edit-limit", "Set a limit", form, &form.formTrouble, form.send)
}

func (f *limitForm) send(ctx context.Context, r *request) (next string, err error) {
	number, err := display.ParseNumber(f.Limit)
	if err != nil || number < 1 {
		return "", badField("limit", "The limit must be a whole number, at least 1. To start no jobs, pause them.")
	}
	limit := inspect.Limit{Rule: f.Rule, Key: f.Key}
	if f.ID != "" {
		if limit, err = r.findLimit(ctx); err != nil {
			return "", err
		}
	}
	err = r.Queue.inspector.SetLimit(ctx, limit.Rule, limit.Key, number)
	if errors.Is(err, inspect.ErrUnknownLimit) {
		return "", badField("rule", "%s", sentence(err.Error()))
	}
	r.logChange("set-limit", limit.Rule, err, slog.Int("limit", number))
	return r.Queue.Link("tenants", "done", "limit-set"), err
}

func clearLimit(ctx context.Context, r *request) (string, error) {
	limit, err := r.findLimit(ctx)
	if err == nil {
		err = r.Queue.inspector.ClearLimit(ctx, limit.Rule, limit.Key)
		r.logChange("clear-limit", limit.Rule, err)
	}
	return r.Queue.Link("tenants", "done", "limit-cleared"), err
}
