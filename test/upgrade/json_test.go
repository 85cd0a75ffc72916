package upgrade

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shareq-go/shareq/internal/kafkatest"
)

// object is a line of the command's JSON.
type object map[string]json.RawMessage

// objects runs a command, and sorts what it prints by id and key.
func (s shell) objects(v version, command string) (objects []object) {
	s.t.Helper()
	for line := range strings.Lines(s.run(v.command, append(strings.Fields(command), "--json")...)) {
		var o object
		kafkatest.Must(s.t, json.Unmarshal([]byte(line), &o))
		objects = append(objects, o)
	}
	name := func(o object) string { return string(o["id"]) + string(o["key"]) }
	slices.SortStableFunc(objects, func(a, b object) int { return strings.Compare(name(a), name(b)) })
	return objects
}

// await waits until a command prints as many objects as are wanted, and each has the wanted fields.
func (s shell) await(v version, command string, want ...string) {
	s.t.Helper()
	wanted := json.RawMessage("[" + strings.Join(want, ",") + "]")
	var faults []string
	defer func() {
		if len(faults) > 0 {
			s.t.Logf("shareq %s: %s", command, strings.Join(faults, "; "))
		}
	}()
	kafkatest.Eventually(s.t, "the command shows what is wanted", func() bool {
		faults = differences("", wanted, s.marshal(s.objects(v, command)))
		if len(faults) > 0 {
			time.Sleep(100 * time.Millisecond) // each try is a process, and many would starve the workers
		}
		return len(faults) == 0
	})
}

// awaitIdle waits until the working tree's command finds no job anywhere.
func (s shell) awaitIdle() {
	s.t.Helper()
	s.await(current, "stats", `{"backlog":0, "retry_backlog":0, "waiting_timers":0, "due_timers":0, "leases":0,
		"waiting_at_gates":0, "paused_jobs":0, "dead_letters":0}`)
}

// checkSameJSON compares what a release's command and the working tree's say of one queue. The latter may add fields.
func (s shell) checkSameJSON(release version, commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		before := s.objects(release, command)
		if len(before) == 0 {
			s.t.Errorf("shareq %s printed nothing in the release", command)
		}
		for _, fault := range differences("", s.marshal(before), s.marshal(s.objects(current, command))) {
			s.t.Errorf("shareq %s: %s", command, fault)
		}
	}
}

// checkSameFields compares only the names of the fields, for commands that may have more to say now.
func (s shell) checkSameFields(commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		fields := func(v version) (names []string) {
			for _, o := range s.objects(v, command) {
				for field := range o {
					names = append(names, command+": "+field)
				}
			}
			return names
		}
		checkKept(s.t, 3, fields(released), fields(current))
	}
}

func (s shell) marshal(objects []object) json.RawMessage {
	s.t.Helper()
	text, err := json.Marshal(append([]object{}, objects...))
	kafkatest.Must(s.t, err)
	return text
}

// changing are the fields whose values can differ between two runs of one command.
var changing = []string{"oldest_age_seconds", "workers", "time"}

// differences lists where got lacks a value that want has. An object in got may have more fields.
func differences(path string, want, got json.RawMessage) (faults []string) {
	var wantFields, gotFields object
	var wantItems, gotItems []json.RawMessage
	areObjects := json.Unmarshal(want, &wantFields) == nil && json.Unmarshal(got, &gotFields) == nil && wantFields != nil
	areLists := json.Unmarshal(want, &wantItems) == nil && json.Unmarshal(got, &gotItems) == nil && wantItems != nil
	switch {
	case areObjects:
		for name, value := range wantFields {
			if gotFields[name] == nil || !slices.Contains(changing, name) {
				faults = append(faults, differences(path+"."+name, value, gotFields[name])...)
			}
		}
	case areLists && len(wantItems) == len(gotItems):
		for i := range wantItems {
			faults = append(faults, differences(fmt.Sprintf("%s[%d]", path, i), wantItems[i], gotItems[i])...)
		}
	case string(want) != string(got):
		faults = append(faults, fmt.Sprintf("got%s is `%s`, want `%s`", path, got, want))
	}
	return faults
}
