package jobview

import (
	"strings"

	"unicode"

	"github.com/shareq-go/shareq"
)

const maxPatternBytes = 200

// Cause has the fields of an inspect.Cause.
type Cause struct {
	Kind    string
	Reason  shareq.Reason
	Pattern string
}

// CauseOf returns what jobs that failed alike have in common.
func CauseOf(kind string, reason shareq.Reason, errorText string) Cause {
	var pattern strings.Builder
	previous := ""
	for word := range strings.FieldsSeq(errorText) {
		if pattern.Len() >= maxPatternBytes {
			break
		}
		if previous != "" {
			pattern.WriteByte(' ')
		}
		if strings.ContainsFunc(word, unicode.IsDigit) && !introducesCode(previous) {
			pattern.WriteString("…" + word[len(strings.TrimRight(word, ":,;")):])
		} else {
			pattern.WriteString(word)
		}
		previous = word
	}
	return Cause{kind, reason, strings.ToValidUTF8(pattern.String()[:min(pattern.Len(), maxPatternBytes)], "\uFFFD")}
}

func introducesCode(word string) bool {
	word = strings.TrimSuffix(word, ":")
	return strings.EqualFold(word, "status") || strings.EqualFold(word, "code") || strings.EqualFold(word, "http")
}
