package main

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"

	"github.com/shareq-go/shareq"
	"github.com/shareq-go/shareq/inspect"
	"github.com/shareq-go/shareq/outbox"
)

var (
	splitFile   = shareq.NewTask[string]("import.split") // takes the import's id
	addContact  = shareq.NewTask[string]("import.row")   // takes an address
	writeReport = shareq.NewTask[struct{}]("import.report")
)

type importer struct {
	db        *sql.DB
	queue     *shareq.Queue
	inspector *inspect.Inspector
}

func (im importer) mux() *shareq.Mux {
	mux := shareq.NewMux()
	splitFile.Handle(mux, im.split)
	addContact.Handle(mux, im.add)
	writeReport.Handle(mux, im.report)
	return mux
}

// start stores the file and its first job together, or neither.
func (im importer) start(ctx context.Context, id string, file []byte) error {
	if _, err := addressesIn(file); err != nil {
		return err
	}
	tx, err := im.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	if _, err := tx.ExecContext(ctx, "INSERT INTO imports (id, file) VALUES ($1, $2)", id, file); err != nil {
		return err
	}
	if _, err := outbox.PostgreSQL.Add(ctx, tx, im.queue, splitFile.Spec(id)); err != nil {
		return err
	}
	return tx.Commit()
}

// split may run twice. It then sends the same batch, whose report is still written once.
func (im importer) split(ctx context.Context, job shareq.Job[string]) error {
	var file []byte
	if err := im.db.QueryRowContext(ctx, "SELECT file FROM imports WHERE id = $1", job.Args).Scan(&file); err != nil {
		return err
	}
	addresses, err := addressesIn(file)
	if err != nil {
		return shareq.Permanent(err)
	}
	_, err = im.queue.SendBatch(ctx, job.Args, func(yield func(shareq.Spec) bool) {
		for _, address := range addresses {
			if !yield(addContact.Spec(address)) {
				return
			}
		}
	}, writeReport.Spec(struct{}{}))
	return err
}

func (im importer) add(ctx context.Context, job shareq.Job[string]) error {
	address, err := mail.ParseAddress(job.Args)
	if err != nil {
		return shareq.Permanent(errors.New("the row has no valid address"))
	}
	_, err = im.db.ExecContext(ctx, "INSERT INTO contacts VALUES (lower($1)) ON CONFLICT DO NOTHING", address.Address)
	return err
}

func (im importer) report(ctx context.Context, job shareq.Job[struct{}]) error {
	text := fmt.Sprintf("%d imported, %d failed, %d cancelled", job.Batch.Succeeded, job.Batch.Dead, job.Batch.Cancelled)
	_, err := im.db.ExecContext(ctx, "UPDATE imports SET report = $1 WHERE id = $2", text, job.Batch.ID)
	return err
}

func addressesIn(file []byte) (addresses []string, err error) {
	// Package csv ends no line at a CR, and skips the empty lines that this makes of CRLF.
	text := strings.ReplaceAll(strings.TrimPrefix(string(file), "\ufeff"), "\r", "\n")
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, true
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(row []string) bool { return strings.TrimSpace(strings.Join(row, "")) == "" })
	column := -1
	if len(rows) > 0 {
		column = slices.IndexFunc(rows[0], func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), "email") })
	}
	if column < 0 {
		return nil, errors.New(`the first line names no column "email"; the file must be UTF-8, with commas between its columns`)
	}
	addresses = make([]string, len(rows)-1)
	for i, row := range rows[1:] {
		if column < len(row) {
			addresses[i] = strings.TrimSpace(row[column])
		}
	}
	return addresses, nil
}
