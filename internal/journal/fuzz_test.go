package journal

import "testing"

func FuzzParse(f *testing.F) {
	f.Add(`{"steps":[{"name":"a","type":"do","state":"failed","started_at":"2030-01-01T00:00:00Z","error":"no"},` +
		`{"name":"b","type":"call","state":"failed","after":1,"children":[{"id":"c","state":"dead","journal":"{}","result":[1]}]}]}`)
	f.Add(`{"lost":true,"ended_at":"2030-01-01T00:00:00+23:59","result":{"a": "<"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		j, err := Parse(text)
		if err != nil {
			if !j.Lost {
				t.Error("an unreadable journal passes for an empty one")
			}
			return
		}
		again, err := Parse(j.String())
		if err != nil || again.String() != j.String() || len(again.Steps) != len(j.Steps) {
			t.Errorf("%s is written as %s: %v", text, j, err)
		}
		if len(j.Brief()) != len(j.Steps) {
			t.Error("a status would lack a step")
		}
		if j.Resume(DeathFor("permanent")) == nil && len(j.Steps) > len(again.Steps) {
			t.Error("a replay has added a step")
		}
	})
}
