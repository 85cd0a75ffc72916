package outbox_test

import (
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// once returns what a transaction of its own was told.
func (r *rig) once(key string, end func(*sql.Tx) error) (first bool, err error) {
	tx, err := r.db.BeginTx(r.t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return false, err
	}
	if first, err = r.db.Dialect.Once(r.t.Context(), tx, key); err != nil {
		return false, errors.Join(err, tx.Rollback())
	}
	return first, end(tx)
}

func (r *rig) wantOnce(key string, end func(*sql.Tx) error, want bool) {
	r.t.Helper()
	if first, err := r.once(key, end); first != want || err != nil {
		r.t.Errorf("Once(%.20q) = %v, %v", key, first, err)
	}
}

func TestOnceIsTrueForOneCommittedTransaction(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.exec(r.db.Dialect.OnceSchema())
		r.wantOnce("key", (*sql.Tx).Rollback, true)
		for _, key := range []string{"key", "KEY", "key ", "\xff\x00", strings.Repeat("k", 10_000), strings.Repeat("k", 10_001)} {
			r.wantOnce(key, (*sql.Tx).Commit, true)
			r.wantOnce(key, (*sql.Tx).Commit, false)
		}
		if _, err := r.once("", (*sql.Tx).Commit); err == nil {
			t.Error("an empty key is taken")
		}

		var rivals errgroup.Group
		var firsts atomic.Int32
		for range 8 {
			rivals.Go(func() error {
				first, err := r.once("contested", (*sql.Tx).Commit)
				if first {
					firsts.Add(1)
				}
				return err
			})
		}
		if err := rivals.Wait(); err != nil || firsts.Load() != 1 {
			t.Errorf("%d of 8 were the first: %v", firsts.Load(), err)
		}
	})
}

func TestForgetOnceDeletesOnlyOldKeys(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.exec(r.db.Dialect.OnceSchema())
		r.wantOnce("old", (*sql.Tx).Commit, true)
		r.exec("UPDATE shareq_once SET created_at = created_at - INTERVAL '25' HOUR")
		r.wantOnce("new", (*sql.Tx).Commit, true)
		forgotten, err := r.db.Dialect.ForgetOnce(t.Context(), r.db, 24*time.Hour)
		kafkatest.Must(t, err)
		if _, err := r.db.Dialect.ForgetOnce(t.Context(), r.db, 0); forgotten != 1 || err == nil {
			t.Errorf("%d keys are forgotten, and keeping none gives %v", forgotten, err)
		}
		r.wantOnce("old", (*sql.Tx).Commit, true)
		r.wantOnce("new", (*sql.Tx).Commit, false)
	})
}

func TestEachRowHasAnOriginOfItsOwn(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		r.commit(job("a"), job("a"))
		r.start()
		r.awaitRows(0)
		if jobs := r.jobs(); len(jobs) != 2 || jobs[0].Origin() == "" || jobs[0].Origin() == jobs[1].Origin() {
			t.Errorf("the jobs are %+v", jobs)
		}
	})
}
