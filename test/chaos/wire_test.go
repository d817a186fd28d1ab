package chaos

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pendingLabel    = "vestibule.dev/pending"
	stateAnnotation = "vestibule.dev/initializers"
)

// A step repeats what testdata/initializers.yaml says.
type step struct {
	name   string
	ignore bool
}

var steps = []step{{"first.example.com", false}, {"optional.example.com", true}, {"last.example.com", false}}

// conductKey is the annotation in which a creator says how the step's initializer is to behave.
func (s step) conductKey() string { return s.name + "/conduct" }

// signatureKey is the annotation that the step's initializer writes with its answer. It holds the UID that the answer is for.
func (s step) signatureKey() string { return s.name + "/signed" }

type kind struct {
	apiVersion, name, resource string
	// prefix is where etcd keeps the objects.
	prefix string
	spec   json.RawMessage
	steps  []step
}

var kinds = []*kind{
	{
		"sample.vestibule.dev/v1", "Workload", "workloads", "/registry/sample.vestibule.dev/workloads/default/",
		json.RawMessage(`{"template":{"spec":{"containers":[{"name":"web","image":"registry.example.com/web:1.0"}]}}}`), steps,
	},
	{"example.com/v1", "Widget", "widgets", "/registry/example.com/widgets/default/", json.RawMessage(`{}`), steps[:2]},
}

func (k *kind) path() string { return "/apis/" + k.apiVersion + "/namespaces/default/" + k.resource }

// position returns how many steps lie behind an object, or -1 if it waits for none of them.
func (k *kind) position(m *meta) int {
	if !m.pending() {
		return len(k.steps)
	}
	return slices.IndexFunc(k.steps, func(s step) bool { return s.name == m.Labels[pendingLabel] })
}

// A document is an object, a list or a Status.
type document struct {
	APIVersion string                `json:"apiVersion,omitempty"`
	Kind       string                `json:"kind,omitempty"`
	Metadata   meta                  `json:"metadata"`
	Spec       json.RawMessage       `json:"spec,omitempty"`
	Items      []document            `json:"items,omitempty"`
	Code       int                   `json:"code,omitempty"`
	Details    *metav1.StatusDetails `json:"details,omitempty"`
}

type meta struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	Continue          string            `json:"continue,omitempty"`
}

func (m *meta) pending() bool {
	_, ok := m.Labels[pendingLabel]
	return ok
}

func (m *meta) revision() int64 {
	revision, _ := strconv.ParseInt(m.ResourceVersion, 10, 64) // Without one it is 0, which is before any reveal.
	return revision
}

type named struct {
	Name string `json:"name"`
}

type state struct {
	Pending  []named        `json:"pending,omitzero"`
	Token    string         `json:"token"`
	Message  string         `json:"message,omitempty"`
	Result   *metav1.Status `json:"result,omitempty"`
	Deadline time.Time      `json:"deadline,omitzero"`
}

// state is empty for an object that is not pending.
func (m *meta) state() (s state) {
	_ = json.Unmarshal([]byte(m.Annotations[stateAnnotation]), &s)
	return s
}

// The causes with which a create can end.
const (
	rejected      = "InitializerRejected"
	timedOut      = "InitializerTimedOut"
	withdrawn     = "Withdrawn"
	deleted       = "DeletedWhileInitializing"
	uninitialized = "Uninitialized"
)

func causeIn(details *metav1.StatusDetails) string {
	if details == nil || len(details.Causes) == 0 {
		return ""
	}
	return string(details.Causes[0].Type)
}

func encode[T document | state](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
