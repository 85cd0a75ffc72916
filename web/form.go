package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"
)

// formTrouble is what went wrong with a form that was sent.
type formTrouble struct{ trouble *problem }

// TroubleAt returns the trouble if it is with a field. That of no one field has the name "".
func (f formTrouble) TroubleAt(field string) *problem {
	if f.trouble == nil || f.trouble.Field != field {
		return nil
	}
	return f.trouble
}

// submit carries a form out, or else shows its page again as it was typed. The trouble is the form's own.
func submit[Form any](r *request, page, title string, form *Form, trouble *formTrouble, send func(context.Context, *request) (next string, err error)) {
	switch next, err := r.once(inQueue(send)); {
	case err == nil:
		redirect(r.w, next)
	case r.Queue == nil:
		r.showError(err)
	default:
		trouble.trouble, r.Route = problemOf(err), page
		r.begin(trouble.trouble.status, title)
		write(r, page, title, form)
	}
}

func badField(field, format string, args ...any) error {
	return &problem{status: http.StatusBadRequest, Text: fmt.Sprintf(format, args...), Field: field}
}

// parseJSON returns nil for a field that is blank.
func parseJSON(field, text string) ([]byte, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var value json.RawMessage
	err := json.Unmarshal([]byte(text), &value)
	switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
	case !utf8.ValidString(text):
		return nil, badField(field, "This is not UTF-8 text.")
	case isSyntax && strings.ContainsAny(text, "“”"):
		return nil, badField(field, "%s: this has curly quotes, and JSON needs straight ones.", placeOf(text, syntax.Offset))
	case isSyntax:
		return nil, badField(field, "%s: this is not one JSON value: %v.", placeOf(text, syntax.Offset), err)
	}
	var compact bytes.Buffer
	err = cmp.Or(err, json.Compact(&compact, value))
	return compact.Bytes(), err
}

// placeOf names the last of the first bytes of a text, counting characters.
func placeOf(text string, bytesRead int64) string {
	before := text[:max(bytesRead-1, 0)]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("Line %d, column %d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
}
