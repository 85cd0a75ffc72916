package journal

import "slices"

// A status has the steps whole up to briefBytes.
const (
	briefBytes    = 256 << 10
	briefResult   = 100 // bytes
	briefChildren = 20
)

// Brief returns the steps for a status, or for someone who lists many jobs. Of a large journal it leaves
// out the large results, and of each call all but a few children, first those that have succeeded.
func (j *Journal) Brief() []Step {
	steps, isLarge := slices.Clone(j.Steps), j.Bytes() > briefBytes
	for i := range steps {
		steps[i].NoteStarted()
		for k := range steps[i].Children {
			steps[i].Children[k].Journal = ""
		}
		if isLarge {
			steps[i].abridge()
		}
	}
	return steps
}

func (s *Step) abridge() {
	if len(s.Result) > briefResult {
		s.Result, s.Abridged = nil, true
	}
	if len(s.Children) > briefChildren {
		s.Children = slices.DeleteFunc(s.Children, func(c Child) bool { return c.State == Succeeded })
		s.Children, s.Abridged = s.Children[:min(len(s.Children), briefChildren)], true
	}
	for i := range s.Children {
		if c := &s.Children[i]; len(c.Result) > briefResult {
			c.Result, s.Abridged = nil, true
		}
	}
}

// PendingOnly returns the step that is waiting, without its children, or nothing.
func (j *Journal) PendingOnly() []Step {
	pending := j.Pending()
	if pending == nil {
		return nil
	}
	step := *pending
	step.Children, step.Abridged = nil, len(pending.Children) > 0
	return []Step{step}
}
