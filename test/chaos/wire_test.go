package chaos

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pendingLabel     = "vestibule.dev/pending"
	stateAnnotation  = "vestibule.dev/initializers"
	stagedLabel      = "vestibule.dev/staged"
	checkLabelPrefix = "check.vestibule.dev/"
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

// A kind is one resource in one namespace. Its objects have either initializers that watch, or checks.
type kind struct {
	apiVersion, name, resource, namespace string
	spec                                  json.RawMessage
	steps                                 []step
}

const checkedNamespace = "checked"

var (
	podTemplate = json.RawMessage(`{"template":{"spec":{"containers":[{"name":"web","image":"registry.example.com/web:1.0"}]}}}`)

	kinds = []*kind{
		{"sample.vestibule.dev/v1", "Workload", "workloads", "default", podTemplate, steps},
		{"example.com/v1", "Widget", "widgets", "default", json.RawMessage(`{}`), steps[:2]},
		{"sample.vestibule.dev/v1", "Workload", "workloads", checkedNamespace, podTemplate, nil},
		{"example.com/v1", "Widget", "widgets", checkedNamespace, json.RawMessage(`{}`), nil},
	}
)

func (k *kind) checked() bool { return k.namespace == checkedNamespace }

func (k *kind) path() string {
	return "/apis/" + k.apiVersion + "/namespaces/" + k.namespace + "/" + k.resource
}

// prefix is where etcd keeps the objects.
func (k *kind) prefix() string {
	return "/registry/" + path.Dir(k.apiVersion) + "/" + k.resource + "/" + k.namespace + "/"
}

// specWith returns a spec whose guarded field has the value.
func (k *kind) specWith(value int32) json.RawMessage {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(k.spec, &fields)
	fields["replicas"] = strconv.AppendInt(nil, int64(value), 10)
	return encode(fields)
}

// position returns how many steps lie behind an object, or -1 if it waits for none of them.
func (k *kind) position(m *meta) int {
	if !m.pending() {
		return len(k.steps)
	}
	return slices.IndexFunc(k.steps, func(s step) bool { return s.name == m.Labels[pendingLabel] })
}

// A document is an object, a list, a Status or an AdmissionReview.
type document struct {
	APIVersion string                `json:"apiVersion,omitempty"`
	Kind       string                `json:"kind,omitempty"`
	Metadata   meta                  `json:"metadata"`
	Spec       json.RawMessage       `json:"spec,omitempty"`
	Items      []document            `json:"items,omitempty"`
	Code       int                   `json:"code,omitempty"`
	Details    *metav1.StatusDetails `json:"details,omitempty"`
	Message    string                `json:"message,omitempty"`
	Request    *reviewRequest        `json:"request,omitempty"`
}

// value returns the field that checks guard.
func (d *document) value() int32 {
	var spec struct{ Replicas int32 }
	_ = json.Unmarshal(d.Spec, &spec)
	return spec.Replicas
}

type review struct {
	metav1.TypeMeta `json:",inline"`
	Request         *reviewRequest `json:"request,omitempty"`
	Response        reviewResponse `json:"response"`
}

type reviewRequest struct {
	UID       string    `json:"uid"`
	Object    document  `json:"object"`
	OldObject *document `json:"oldObject"`
}

type reviewResponse struct {
	UID       string `json:"uid"`
	Allowed   bool   `json:"allowed"`
	PatchType string `json:"patchType,omitempty"`
	Patch     []byte `json:"patch,omitempty"`
}

func newAnswer(uid string, allowed bool) *review {
	return &review{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: reviewResponse{UID: uid, Allowed: allowed}}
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

// The causes with which checks end a create or an update.
const (
	checkRejected = "CheckRejected"
	checkTimedOut = "CheckTimedOut"
	staged        = "Staged"
	superseded    = "Superseded"
)

func causeIn(details *metav1.StatusDetails) string {
	if details == nil || len(details.Causes) == 0 {
		return ""
	}
	return string(details.Causes[0].Type)
}

func encode[T document | state | review | map[string]json.RawMessage](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
