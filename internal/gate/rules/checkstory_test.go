package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
)

// checked is the part of a story that concerns checks. It stands in for the package guarded.
type checked struct {
	checks  []definedCheck
	content content
	// held has the change for which each user's last request waits.
	held map[string]heldRequest
	// asked has what the last write needed a pass for, by the check's name.
	asked map[string]string
	news  []string

	nonces, revision int
}

// content is one guarded field, and a label that a check may select.
type content struct {
	value    string
	labelled bool
}

type definedCheck struct {
	initialization.Check
	definition string
	ifLabelled bool
}

type heldRequest struct {
	id    string
	words []string
}

func (s *story) uncheck(name string) {
	s.checks = slices.DeleteFunc(s.checks, func(c definedCheck) bool { return c.Name == name })
}

func (s *story) nonce() string {
	s.nonces++
	return fmt.Sprint("nonce", s.nonces)
}

func (s *story) bump() {
	s.revision++
	s.object.ResourceVersion = strconv.Itoa(s.revision)
}

// needed returns the checks of a write. Before is nil for a create.
func (s *story) needed(before *content, after content) (checks []initialization.Check) {
	s.asked = map[string]string{}
	for _, c := range s.checks {
		matches := func(x *content) bool { return x != nil && (x.labelled || !c.ifLabelled) }
		if matches(before) == matches(&after) && (!matches(before) || before.value == after.value) {
			continue
		}
		check := c.Check
		check.Content = fmt.Sprintf("from %q (%t) to %q (%t)", cmp.Or(before, &content{}).value, matches(before), after.value, matches(&after))
		check.Digest = fmt.Sprintf("%s of object %d, %s", c.definition, s.created, check.Content)
		checks, s.asked[c.Name] = append(checks, check), check.Digest
	}
	return checks
}

func (s *story) uidOf(short string) types.UID {
	turn, _ := s.read().Turn(stepName(short))
	return turn.UID
}

// playCheck plays a user's action, if it is a write to a live object or a request for a review.
func (s *story) playCheck(writer Writer, words []string) (string, bool) {
	has := func(word string) bool { return slices.Contains(words, word) }
	switch words[1] {
	case "sets", "labels", "unlabels", "touches", "deletes":
		return s.write(writer, words, ""), true
	case "replays":
		held := s.held[words[0]]
		return s.write(writer, append(slices.Clip(held.words), words[2:]...), held.id), true
	case "withdraws":
		return s.apply(Withdraw{writer.User}), true
	case "passes", "refuses", "overrides":
		v := Verdict{Writer: writer, Step: stepName(words[2]), UID: s.uidOf(words[2]), Allowed: words[1] != "refuses", Override: words[1] == "overrides"}
		if has("noted-uid") {
			v.UID = types.UID(s.noted)
		}
		if !has("silently") {
			v.Message = "because"
		}
		return s.apply(v), true
	case "claims", "releases":
		turn, _ := s.read().Turn(stepName(words[2]))
		if got := s.apply(Claim{Turn: turn, Replica: words[0], Ends: words[1] == "releases"}); strings.Contains(got, ": ") {
			return got, true
		}
		if turn, _ = s.read().Turn(turn.Name); turn.Caller == nil {
			return "nobody", true
		}
		return turn.Caller.Replica, true
	}
	return "", false
}

// write does what storage does with an update of a live object.
func (s *story) write(writer Writer, words []string, replays string) string {
	has := func(word string) bool { return slices.Contains(words, word) }
	after, request := s.content, strings.Join(words[:2], " ")
	switch words[1] {
	case "sets":
		after.value, request = words[2], request+words[2]
	case "labels", "unlabels":
		after.labelled = words[1] == "labels"
	}
	varies := ""
	if has("mutated") {
		after.value, varies = s.nonce(), "value"
	}
	unchanged := after == s.content && words[1] != "touches" && words[1] != "deletes"
	got := s.apply(Change{
		User: writer.User, Needed: s.needed(&s.content, after), Stageable: !has("subresource"), Unchanged: unchanged, Deletes: has("deletes"), Crowded: has("crowded"),
		Request: request, Replays: replays, Nonce: s.nonce(), Content: Content{Version: "v1", Object: []byte(after.value)}, Varies: func(*Staged) string { return varies },
	})
	switch {
	case got == "Leave" && unchanged:
	case got == "Leave" || got == "Commit":
		s.content = after
		s.bump()
	case strings.HasPrefix(got, "Stage") && replays == "":
		if s.held == nil {
			s.held = map[string]heldRequest{}
		}
		s.held[words[0]] = heldRequest{s.read().Change.ID, words}
	}
	return got
}

// awaited returns the checks for which the object has a label.
func (s *story) awaited() (names []string) {
	for _, label := range slices.Sorted(maps.Keys(s.object.Labels)) {
		if name, ok := strings.CutPrefix(label, initialization.CheckLabelPrefix); ok {
			names = append(names, strings.TrimSuffix(name, stepName("")))
		}
	}
	return names
}

func (s *story) record() string {
	records, err := initialization.ReadRecords(s.object)
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(records)) {
		r := records[name]
		text := strings.TrimSuffix(name, stepName("")) + " for " + r.Requester
		if len(r.By) > 0 {
			text += " by " + strings.Join(r.By, ",")
		}
		if r.Skipped {
			text += " skipped"
		}
		if r.Override {
			text += " override"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

// tell plays lines as a file has them.
func (s *story) tell(t testing.TB, lines ...string) *story {
	t.Helper()
	for _, line := range lines {
		action, want, _ := strings.Cut(line, " => ")
		if got := s.play(strings.Fields(action)); !fits(got, want) {
			t.Errorf("%s\n got: %s\nwant: %s", action, got, want)
		}
	}
	return s
}

// withStagedChange returns a story in which alice's change waits for bob and for a webhook.
func withStagedChange(t testing.TB) *story {
	s := (&story{now: epoch}).tell(t, "alice creates => Leave", "check a subjects=bob", "check b")
	s.bump()
	return s.tell(t, "alice sets 2 => Stage a b")
}
