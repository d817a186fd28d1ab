package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

// TestStories plays the files in testdata, where README.md describes their lines.
func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("there are no stories: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var s *story
		for i, line := range strings.Split(string(text), "\n") {
			action, want, _ := strings.Cut(line, "=>")
			switch words := strings.Fields(action); {
			case strings.HasPrefix(line, "#"):
				s = &story{now: epoch}
			case len(words) > 0:
				if got, want := s.play(words), strings.TrimSpace(want); !fits(got, want) {
					t.Errorf("%s:%d: %s\n got: %s\nwant: %s", file, i+1, action, got, want)
				}
			}
		}
	}
}

// fits lets a refusal be given by its reason and a part of its message.
func fits(got, want string) bool {
	reason, part, refusal := strings.Cut(want, ": ")
	return got == want || refusal && strings.HasPrefix(got, reason+": ") && strings.Contains(got, part)
}

// A story is one name in storage.
type story struct {
	now        time.Time
	configured []initialization.Step
	object     *metav1.ObjectMeta
	created    int
	noted      string
	checked
}

func stepName(short string) string { return short + ".example.com" }

func (s *story) play(words []string) string {
	has := func(word string) bool { return slices.Contains(words, word) }
	value := func(key string) string {
		for _, word := range words {
			if v, ok := strings.CutPrefix(word, key+"="); ok {
				return v
			}
		}
		return ""
	}
	list := func(key string) []string {
		return strings.FieldsFunc(value(key), func(r rune) bool { return r == ',' })
	}
	duration := func(text string) time.Duration { d, _ := time.ParseDuration(text); return d }

	switch words[0] {
	case "configure", "check":
		step, _ := defaults(stepName(words[1]))
		if has("ignore") {
			step.FailurePolicy = admissionregistrationv1.Ignore
		}
		for _, name := range list("subjects") {
			step.Subjects = append(step.Subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: name})
		}
		if timeout := value("timeout"); timeout != "" {
			step.TimeoutSeconds = int32(duration(timeout).Seconds())
		}
		if words[0] == "configure" {
			s.configured = append(s.configured, step)
			return ""
		}
		approvals, _ := strconv.ParseInt(value("approvals"), 10, 32)
		s.uncheck(step.Name)
		s.checks = append(s.checks, definedCheck{initialization.Check{Step: step, Approvals: int32(approvals)}, strings.Join(words, " "), has("if-labelled")})
		return ""
	case "uncheck":
		s.uncheck(stepName(words[1]))
		return ""
	case "note-uid":
		s.noted = string(s.uidOf(words[1]))
		return ""
	case "value":
		return s.content.value
	case "record":
		return s.record()
	case "news":
		return strings.Join(s.news, " ")
	case "unseen":
		s.now = s.now.Add(duration(words[1]))
		return ""
	case "after":
		s.now = s.now.Add(duration(words[1]))
		return s.apply(Tick{})
	case "note-token":
		s.noted = s.read().State.Token
		return ""
	case "delete":
		s.delete()
		return ""
	case "wait-ends":
		return s.apply(WaitEnded{})
	case "no-room":
		return s.apply(NoRoom{})
	case "deny":
		return s.apply(Denied{s.read().State.Token, metav1.Status{Code: 422}})
	case "skip-is-down":
		return s.apply(SkipFailed{s.read().State.Token, errors.New("down")})
	case "skip-is-invalid":
		return s.apply(SkipFailed{s.read().State.Token, apierrors.NewInvalid(schema.GroupKind{}, "", nil)})
	}

	writer := Writer{User: &user.DefaultInfo{Name: words[0]}, MayInitialize: func() (bool, error) { return words[0] != "alice" && words[0] != "node", nil }}
	switch words[0] {
	case "root":
		writer.User = admin
	case "node":
		writer.User = &user.DefaultInfo{Name: "node", Groups: []string{user.NodesGroup}}
	case "server":
		writer.Role = Server
	case "compiled-in":
		writer.Role = CompiledIn
	}
	if got, ok := s.playCheck(writer, words); ok {
		return got
	}
	state := s.read().State
	answer := map[string]any{}
	if state != nil && !has("no-token") {
		answer["token"] = state.Token
	}
	if has("noted-token") {
		answer["token"] = s.noted
	}
	if slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "pending=") }) {
		steps := []initialization.Step{}
		for _, name := range list("pending") {
			steps = append(steps, initialization.Step{Name: stepName(name)})
		}
		answer["pending"] = steps
	}
	if has("rejects") {
		answer["result"] = metav1.Status{Message: "no"}
	}
	if has("reports") {
		answer["message"] = "soon"
	}
	text, _ := json.Marshal(answer)
	sent := Marks{Annotation: string(text), HasAnnotation: !has("edits") && !has("applies") && !has("rewrites") && !has("lets-go") && !has("drops")}

	if words[1] != "creates" {
		return s.apply(Update{
			Writer: writer, Sent: sent, Finalizers: append(s.read().Finalizers, list("finalizers")...), Policy: defaults, Subresource: has("subresource"),
			Apply: has("applies"), OptedIn: has("opted-in"), Unchanged: has("rewrites"), Stale: has("stale"), LetsGo: has("lets-go"), DropsOnly: has("drops"),
		}, list("finalizers")...)
	}
	s.created++
	origin := Origin{Finalizers: list("finalizers"), Nonce: fmt.Sprint(s.created)}
	if wait := value("generated"); wait != "" {
		origin.WithdrawAt = s.now.Add(duration(wait))
	}
	sent.HasAnnotation = len(answer) > 0
	s.object, s.content = &metav1.ObjectMeta{}, content{"1", has("labelled")}
	got := s.apply(Create{Writer: writer, Sent: sent, MirrorPod: has("mirror"), Hideable: true, Match: s.match, Policy: defaults, Origin: func() Origin { return origin }},
		origin.Finalizers...)
	if strings.Contains(got, ": ") {
		s.object = nil
	}
	return got
}

func (s *story) match() ([]initialization.Step, error) { return s.configured, nil }

func (s *story) read() Object {
	if s.object == nil {
		return Object{}
	}
	return Read(s.object)
}

func (s *story) delete() {
	if len(s.object.Finalizers) == 0 {
		s.object = nil
	} else if s.object.DeletionTimestamp == nil {
		s.object.DeletionTimestamp = &metav1.Time{Time: s.now}
	}
}

// apply does what admission and storage do with an event, and describes the decision.
func (s *story) apply(event Event, finalizers ...string) string {
	before := s.read()
	d, err := Decide(before, event, s.now)
	if reveal, ok := d.(Reveal); ok && err == nil && !Frozen(before.State) {
		d, err = Decide(before, Finished{reveal, s.match}, s.now)
	}
	create, creates := event.(Create)
	_, waits := d.(Hold)
	if _, reveals := d.(Reveal); err == nil && (reveals || creates && !waits) {
		d, err = Decide(before, Admitted{Decision: d, Create: create, Needed: s.needed(nil, s.content), Nonce: s.nonce()}, s.now)
	}
	if violation, ok := errors.AsType[*Violation](err); ok {
		return fmt.Sprintf("%s: %v", violation.Reason, err)
	} else if err != nil {
		return fmt.Sprint("Refused: ", err)
	}
	if s.object != nil {
		s.object.Finalizers = append(s.object.Finalizers, finalizers...)
		CarryOut(d, s.object)
	}
	written := d.After().Marks != before.Marks
	if s.news = nil; written && s.object != nil {
		s.bump()
		for _, news := range NewsOf(before, d, "") {
			s.news = append(s.news, string(news.What))
		}
	}

	words := []string{strings.TrimPrefix(fmt.Sprintf("%T", d), "rules.")}
	switch d := d.(type) {
	case Hold, Advance:
		for _, name := range pending(d.After().State) {
			if name != initialization.ChecksStep {
				words = append(words, strings.TrimSuffix(name, stepName("")))
			}
		}
		if state := d.After().State; Frozen(state) {
			words = append(append(words, "checks"), s.awaited()...)
		}
	case Stage:
		if words = append(words, s.awaited()...); d.Change != nil && d.Change.Outcome != "" {
			words = append(words, string(d.Change.Outcome))
		}
		if !written {
			words = append(words, "(no write)")
		}
	case Fail:
		words = append(words, string(Cause(d.State)))
	case Release:
		words = append(words, d.Finalizers...)
	case Delete:
		s.delete()
	}
	return strings.Join(words, " ")
}

func TestFieldsOfALaterReleaseAreKept(t *testing.T) {
	s := &story{now: epoch, configured: begin(a, b).Pending}
	s.play([]string{"alice", "creates"})
	later := strings.NewReplacer(`"token":`, `"later":{"x":1},"token":`, `"name":"b.example.com"`, `"name":"b.example.com","weight":2`)
	s.object.Annotations[initialization.Annotation] = later.Replace(s.object.Annotations[initialization.Annotation])
	equal(t, "the decision", "Advance b", s.play([]string{"ivy", "answers", "pending=b"}))
	for _, field := range []string{`"later":{"x":1}`, `"weight":2`} {
		if state := s.object.Annotations[initialization.Annotation]; !strings.Contains(state, field) {
			t.Errorf("the state has lost %s: %s", field, state)
		}
	}
}

func TestStateOfALaterFormatIsLeftAlone(t *testing.T) {
	s := &story{now: epoch, configured: begin(a).Pending}
	s.play([]string{"alice", "creates"})
	later := strings.Replace(s.object.Annotations[initialization.Annotation], `"format":1`, `"format":99`, 1)
	s.object.Annotations[initialization.Annotation] = later
	for action, want := range map[string]string{"after 1h": "Leave", "wait-ends": "Leave", "ivy edits": "Leave", "root answers pending=": "Conflict: format 99"} {
		if got := s.play(strings.Fields(action)); !fits(got, want) {
			t.Errorf("%s: got %s, want %s", action, got, want)
		}
	}
	equal(t, "the state", later, s.object.Annotations[initialization.Annotation])
}
