package main

import "testing"

func TestDefectsStillApply(t *testing.T) {
	for name, d := range defects {
		if _, err := d.Apply("../../.."); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
