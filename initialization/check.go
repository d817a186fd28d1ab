package initialization

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/codec/metadata"
)

const (
	// ChecksStep is the last step of a new object that needs checks. No client can answer it.
	ChecksStep = "checks.vestibule.dev"
	// CheckLabelPrefix, followed by a check's name, labels an object that waits for that check.
	// A selector that requires such a label shows pending objects too.
	CheckLabelPrefix = "check.vestibule.dev/"
	// Staged is the label of a live object that has a change waiting, and the annotation that holds the [Change] as JSON.
	Staged = "vestibule.dev/staged"
	// Checked is the annotation that holds a [Record] for each check's name, as JSON.
	Checked = "vestibule.dev/checked"
	// ReviewSubresource serves the AdmissionReview of a step, takes the answer, and withdraws a staged change.
	ReviewSubresource = "admissionreview"
)

// A Verdict is how one check ended. It is empty while the check is open.
type Verdict string

// The verdicts. The first three let a write take effect.
const (
	VerdictPassed     Verdict = "Passed"
	VerdictSkipped    Verdict = "Skipped"
	VerdictOverridden Verdict = "Overridden"
	VerdictRejected   Verdict = "Rejected"
	VerdictTimedOut   Verdict = "TimedOut"
)

// Check is one check of one create or change, with its policy as it stood when it opened.
type Check struct {
	Step `json:",inline"`
	// Approvals is how many distinct users must pass it. If it is absent, one.
	Approvals int32     `json:"approvals,omitempty"`
	Deadline  time.Time `json:"deadline,omitzero"`

	Verdict Verdict `json:"verdict,omitempty"`
	// By lists those who have passed it so far, or the one who rejected or overrode it.
	By []string `json:"by,omitempty"`
	// Message is the last answer's, or says why the webhook has given none.
	Message string    `json:"message,omitempty"`
	Ended   time.Time `json:"ended,omitzero"`

	// UID is that of its AdmissionReview. Content is a digest of its guarded fields before and after, and Digest
	// one of that, the object's UID and the check's definition. A Change leaves all three out.
	UID     types.UID `json:"uid,omitempty"`
	Content string    `json:"content,omitempty"`
	Digest  string    `json:"digest,omitempty"`
}

// An Outcome is what has become of a staged change. It is empty while a check is open.
type Outcome string

// The outcomes. A change that takes effect leaves none, but a [Record] for each check.
const (
	// OutcomePassed is the only one that is not an end: the change takes effect when it is sent again.
	OutcomePassed    Outcome = "Passed"
	OutcomeRejected  Outcome = "Rejected"
	OutcomeTimedOut  Outcome = "TimedOut"
	OutcomeWithdrawn Outcome = "Withdrawn"
	// OutcomeExpired means that it passed, and was not sent again in time.
	OutcomeExpired Outcome = "Expired"
)

// Change is what any reader of an object may know of an update that needed checks. It has none of the update's content.
type Change struct {
	// ID is the same for as long as the same change is sent.
	ID        string    `json:"id"`
	Requester string    `json:"requester"`
	Started   time.Time `json:"started"`
	// Deadline is the earliest of the open checks'. Once the change has passed or is rejected, it is when that lapses.
	Deadline time.Time `json:"deadline"`
	Checks   []Check   `json:"checks"`
	Outcome  Outcome   `json:"outcome,omitempty"`
	// Message says why it has ended.
	Message string `json:"message,omitempty"`
	// Since is the resourceVersion after which only the server's marks have changed.
	Since string `json:"since,omitempty"`
}

// Ended reports whether the change can take effect no more.
func (c *Change) Ended() bool { return c.Outcome != "" && c.Outcome != OutcomePassed }

// ReadChange returns the change that is staged on obj or, if none is, the last that ended without taking effect. It returns nil for neither.
func ReadChange(obj metav1.Object) (*Change, error) {
	text, found := metadata.Annotation(obj, Staged)
	if !found {
		return nil, nil
	}
	change := &Change{}
	if err := json.Unmarshal([]byte(text), change); err != nil {
		return nil, fmt.Errorf("annotation %s is unreadable: %w", Staged, err)
	}
	return change, nil
}

// Record says how a check let the last write through that needed it.
type Record struct {
	Requester string `json:"requester"`
	// By lists the users who passed it. It is empty for a webhook or a compiled-in check.
	By      []string  `json:"by"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	// Skipped is set if it timed out under Ignore, and Override if an administrator passed it by force.
	Skipped  bool `json:"skipped,omitempty"`
	Override bool `json:"override,omitempty"`
}

// ReadRecords returns obj's records by the names of their checks.
func ReadRecords(obj metav1.Object) (map[string]Record, error) {
	records := map[string]Record{}
	if text, found := metadata.Annotation(obj, Checked); found {
		if err := json.Unmarshal([]byte(text), &records); err != nil {
			return nil, fmt.Errorf("annotation %s is unreadable: %w", Checked, err)
		}
	}
	return records, nil
}
