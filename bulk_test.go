package shareq

import (
	"errors"
	"slices"
	"testing"
)

func TestErrorsFollowTheJobsThatAHandlerHasMoved(t *testing.T) {
	a, b := errors.New("a"), errors.New("b")
	refused := slices.Repeat([]error{errJobsOverwritten}, 3)
	for name, test := range map[string]struct {
		places     []int
		errs, want []error
	}{
		"left alone":                     {[]int{1, 2, 3}, []error{a, nil, b}, []error{a, nil, b}},
		"rotated":                        {[]int{2, 3, 1}, []error{a, nil, b}, []error{b, a, nil}},
		"cleared where they stood":       {[]int{0, 2, 0}, []error{a, nil, b}, []error{a, nil, b}},
		"filtered in place":              {[]int{2, 3, 3}, []error{a, nil, nil}, refused},
		"deleted from":                   {[]int{2, 3, 0}, []error{a, nil, nil}, refused},
		"deleted from, and none failing": {[]int{2, 3, 0}, []error{nil, nil, nil}, []error{nil, nil, nil}},
	} {
		if got := inGivenOrder(test.errs, func(i int) int { return test.places[i] }); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
