package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Queue is one entry of SHAREQ_QUEUES. It converts to a worker.Queue.
type Queue struct {
	Name     string
	Pattern  *regexp.Regexp
	Priority int
	Weight   int
	MaxSlots int
	Ordered  bool
	Fair     bool
}

// Queues is a list such as "urgent:priority=1, mail:weight=3, /^tenant-/:max_slots=20".
type Queues []Queue

// No topic's name has a slash, so no pattern needs one.
var (
	queueForm   = regexp.MustCompile(`^(?:/([^/]+)/|([\w.-]+))((?:\s*:\s*(?:[\w-]+\s*=\s*[^\s,;:]*|(?i:ordered|fair)))*)(?:\s*[,;]|\s+|$)`)
	optionForm  = regexp.MustCompile(`([\w-]+)(\s*=\s*([^\s:]*))?`)
	optionWords = strings.NewReplacer("_", "", "-", "")
)

// UnmarshalText reads entries between commas, semicolons or spaces.
func (all *Queues) UnmarshalText(text []byte) error {
	const between = ",; \t\r\n"
	for rest := strings.TrimLeft(string(text), between); rest != ""; {
		entry := queueForm.FindStringSubmatch(rest)
		if entry == nil {
			return fmt.Errorf("%.40q is not a queue such as mail, mail:weight=3, events:ordered, jobs:fair or /^tenant-/:priority=1:max_slots=20", rest)
		}
		queue, err := parseQueue(entry[2], entry[1], entry[3])
		if err != nil {
			return fmt.Errorf("%.40q: %w", strings.Trim(entry[0], between), err)
		}
		*all = append(*all, queue)
		rest = strings.TrimLeft(rest[len(entry[0]):], between)
	}
	return nil
}

func parseQueue(name, pattern, options string) (q Queue, err error) {
	q.Name = name
	if pattern != "" {
		if q.Pattern, err = regexp.Compile(pattern); err != nil {
			return q, err
		}
	}
	unset := map[string]*int{"priority": &q.Priority, "weight": &q.Weight, "maxslots": &q.MaxSlots}
	unsetSwitches := map[string]*bool{"ordered": &q.Ordered, "fair": &q.Fair}
	for _, option := range optionForm.FindAllStringSubmatch(options, -1) {
		word := optionWords.Replace(strings.ToLower(option[1]))
		if isOn := unsetSwitches[word]; isOn != nil {
			delete(unsetSwitches, word)
			if *isOn = true; option[2] == "" {
				continue
			}
			if *isOn, err = parseSwitch(strings.ToLower(option[3])); err != nil {
				return q, fmt.Errorf("its %s is not true or false", option[1])
			}
			continue
		}
		field := unset[word]
		if field == nil {
			return q, fmt.Errorf("%.20q is repeated, or is not priority, weight, max_slots, ordered or fair", option[1])
		}
		delete(unset, word)
		if *field, err = strconv.Atoi(option[3]); err != nil {
			return q, fmt.Errorf("its %s is not a whole number", option[1])
		}
		if *field == 0 && word != "priority" { // people mean "none" by that, and a Config takes it for "not set"
			return q, fmt.Errorf("its %s is 0; leave that out for the default, or leave the queue out", option[1])
		}
	}
	return q, nil
}
