package rules

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

func TestFieldsOfALaterReleasesChangeAreKept(t *testing.T) {
	s := withStagedChange(t)
	later := strings.NewReplacer(`"senders":`, `"later":{"x":1},"senders":`, `"name":"b.example.com"`, `"name":"b.example.com","weight":2`, `"version":`, `"encoding":"zip","version":`)
	s.object.Annotations[initialization.Annotation] = later.Replace(s.object.Annotations[initialization.Annotation])
	s.tell(t, "bob passes a => Stage b", "ivy touches => Leave", "carol sets 2 => Stage b", "carol sets 2 => Stage b (no write)", "one claims b => one")
	for _, field := range []string{`"later":{"x":1}`, `"weight":2`, `"encoding":"zip"`} {
		if state := s.object.Annotations[initialization.Annotation]; !strings.Contains(state, field) {
			t.Errorf("the state has lost %s: %s", field, state)
		}
	}
	equal(t, "whether it is kept from readers", true, Conceals(s.object))

	s.tell(t, "alice sets 3 => Stage a b")
	equal(t, "whether another change has them", false, strings.Contains(s.object.Annotations[initialization.Annotation], "later"))
}

func TestChangeOfALaterFormatIsLeftAlone(t *testing.T) {
	s := withStagedChange(t)
	s.object.Annotations[initialization.Annotation] = strings.Replace(s.object.Annotations[initialization.Annotation], `"format":2`, `"format":99`, 1)
	marks := MarksOf(s.object)
	s.tell(t, "after 1h => Leave", "ivy touches => Leave", "alice sets 2 => Forbidden: format 99", "bob passes a => Conflict: uid", "ivy withdraws => Conflict: waits")
	equal(t, "the marks", marks, MarksOf(s.object))
	equal(t, "whether it is kept from readers", true, Conceals(s.object))
}

func TestOnlyMarksLeaveAWriteCurrent(t *testing.T) {
	for name, test := range map[string]struct {
		lines []string
		want  bool
	}{
		"staged":                    {nil, true},
		"passed":                    {[]string{"bob passes a => Stage b", "compiled-in passes b => Stage Passed"}, true},
		"rejected":                  {[]string{"bob refuses a => Stage Rejected"}, true},
		"timed out":                 {[]string{"after 60s => Stage TimedOut"}, true},
		"withdrawn and staged anew": {[]string{"ivy withdraws => Stage Withdrawn", "ivy sets 3 => Stage a b"}, true},
		"a rewrite":                 {[]string{"ivy sets 1 => Leave"}, true},
		"another write":             {[]string{"ivy touches => Leave"}, false},
		"a write, and then a mark":  {[]string{"ivy touches => Leave", "bob passes a => Stage b"}, false},
		"a write after the end":     {[]string{"ivy withdraws => Stage Withdrawn", "ivy touches => Leave"}, false},
		"a write after a rejection": {[]string{"bob refuses a => Stage Rejected", "ivy touches => Leave"}, false},
		"the change itself":         {[]string{"bob passes a => Stage b", "compiled-in passes b => Stage Passed", "alice replays => Commit"}, false},
	} {
		o := withStagedChange(t).tell(t, test.lines...).read()
		equal(t, "whether the first version is current after "+name, test.want, IsCurrent("1", o.Since(), o.ResourceVersion))
		equal(t, "whether a version to come is current after "+name, false, IsCurrent("99", o.Since(), o.ResourceVersion))
	}
}

func TestSummaryThatAClientStoredCountsForNothing(t *testing.T) {
	for _, outcome := range []string{"", "Passed", "Rejected", "Withdrawn"} {
		s := (&story{now: epoch}).tell(t, "alice creates => Leave", "check a subjects=bob")
		s.revision = 9
		s.bump()
		Marks{Waits: initialization.Staged, Staged: `{"id":"x","requester":"ivy","since":"1","deadline":"2099-01-01T00:00:00Z","outcome":"` + outcome + `"}`}.Stamp(s.object)
		equal(t, "since", "", s.read().Since())
		s.tell(t, "alice sets 2 => Stage a", "news => Staged")
		equal(t, "since, once a change is staged", "10", s.read().Since())
	}
}

// Whatever etcd holds of a staged change, no event deletes or hides the object, and no write passes a check for which it has no digest.
func FuzzStagedState(f *testing.F) {
	for _, lines := range [][]string{nil, {"bob passes a => Stage b", "compiled-in passes b => Stage Passed"}, {"bob refuses a => Stage Rejected"}, {"ivy withdraws => Stage Withdrawn"}} {
		marks := MarksOf(withStagedChange(f).tell(f, lines...).object)
		f.Add(marks.Annotation, marks.Staged)
	}
	f.Add(`{"format":2,"staged":{"id":"x","outcome":"Passed","deadline":"2099-01-01T00:00:00Z"}}`, "null")
	f.Add(`{"format":2,"staged":{"id":"x","checks":[{},{}]}}`, "{")
	f.Fuzz(func(t *testing.T, state, summary string) {
		obj := &metav1.ObjectMeta{ResourceVersion: "1"}
		Marks{Annotation: state, HasAnnotation: true, Staged: summary, Waits: initialization.Staged}.Stamp(obj)
		o := Read(obj)
		turn, _ := o.Turn("")
		const digest = "\xff" // No JSON has it.
		change := Change{User: alice, Stageable: true, Nonce: "nonce", Varies: func(*Staged) string { return "" }}
		guarded := change
		guarded.Needed = []initialization.Check{{Step: policies[a], Content: digest, Digest: digest}}
		for _, event := range []Event{Tick{}, NoRoom{}, Withdraw{bob}, Verdict{Writer: Writer{User: bob}, Step: turn.Name, UID: turn.UID, Allowed: true}, Claim{Turn: turn, Replica: "one"}, change, guarded} {
			for _, now := range []time.Time{epoch, epoch.Add(time.Hour)} {
				decision, err := Decide(o, event, now)
				if err != nil {
					continue
				}
				NewsOf(o, decision, "")
				change, _ := event.(Change)
				_, staged := decision.(Stage)
				_, left := decision.(Leave)
				if decision.After().Marks.HasLabel || !staged && (!left || len(change.Needed) > 0) {
					t.Errorf("%T at %v ends in %#v", event, now, decision)
				}
			}
		}
	})
}
