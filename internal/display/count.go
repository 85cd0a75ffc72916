package display

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Number groups digits by three. A negative count is one that is not known.
func Number[N int | int64](n N) string {
	if n < 0 {
		return "?"
	}
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count writes a number and a noun whose plural ends in s.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// ParseNumber reads a whole number, whose digits may be grouped by three with commas, underscores or spaces.
func ParseNumber(text string) (int, error) {
	text = strings.TrimSpace(text)
	digits := text
	if groupedNumber.MatchString(text) {
		digits = strings.NewReplacer(",", "", "_", "", " ", "").Replace(text)
	}
	number, err := strconv.Atoi(digits)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	}
	return number, nil
}

var groupedNumber = regexp.MustCompile(`^\d{1,3}([,_ ]\d{3})+$`)
