// Package guarded works out which checks a write needs, and the digests to which their verdicts are bound.
package guarded

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// A Finder belongs to one server.
type Finder struct {
	Configuration *configuration.Store
	Tracker       *tracker.Tracker
}

// A Write is a create or an update, in its final form.
type Write struct {
	Resource    schema.GroupVersionResource
	Subresource string
	User        user.Info
	// Backend is the one whose type the objects have. It is nil if the resource's storage is not ours.
	Backend *tracker.Backend
	// Old is nil for a create.
	Old, New runtime.Object
	// Objects is nil if admission has not seen the request.
	Objects admission.ObjectInterfaces
}

// A Need is the checks that one write needs.
type Need struct {
	// Checks have their digests, and have not begun.
	Checks []initialization.Check

	write      Write
	configured []configuration.Check
	reviews    map[string]*admissionv1.AdmissionRequest
	unguarded  bool
	// before is nil for a create. after is as it was written, until settle makes it as it would be stored.
	before, after *form
}

// Needed returns the checks that a write needs. An error is ready for the client.
func (f *Finder) Needed(ctx context.Context, w Write) (*Need, error) {
	resource, n := w.Resource.GroupResource(), &Need{write: w}
	if !f.Configuration.MayCheck(resource) || isOwnDefinition(w) || inflight.From(ctx).Own {
		return n, nil
	}
	if err := n.begin(ctx, f.Tracker); err != nil {
		return nil, err
	}
	// A write of only status or metadata is not held up by a host that is down, nor is the server's own while it starts.
	sameLabels := n.before != nil && maps.Equal(metaOf(n.before.object).GetLabels(), metaOf(n.after.object).GetLabels())
	quiet := sameLabels && SameContent(n.before.object, n.after.object)
	wait := w.Objects != nil && w.Backend != nil && (!quiet || !f.Configuration.IsLost() && !isServer(w.User))
	wait = wait && !f.Configuration.CannotWait(resource, metaOf(w.New).GetNamespace(), metaOf(w.New).GetName())
	checks, err := f.Configuration.Checks(ctx, resource, wait)
	if err != nil {
		return nil, err
	}

	var matchers [2]*configuration.Matcher
	for _, c := range checks {
		same, err := n.looksSame(c, quiet)
		if err == nil && (!same || !sameLabels || c.HasConditions()) {
			err = n.consider(ctx, c, same, &matchers)
		}
		if errors.Is(err, errNoRequest) {
			return nil, n.refuse(fmt.Errorf("check %q covers it, but %w", c.Unopened.Name, err))
		} else if err != nil {
			return nil, err
		}
	}
	return n, nil
}

// isOwnDefinition reports whether the server updates the definition without which it could not read its configuration.
func isOwnDefinition(w Write) bool {
	return isServer(w.User) && w.Resource.Resource == "customresourcedefinitions" &&
		schema.ParseGroupResource(metaOf(w.New).GetName()).Group == v1alpha1.SchemeGroupVersion.Group
}

func isServer(u user.Info) bool { return u.GetName() == user.APIServerUser }

// begin brings the objects to the type of the backend that does not convert. Any other may lack fields, which a write through it drops.
func (n *Need) begin(ctx context.Context, t *tracker.Tracker) (err error) {
	w := n.write
	n.after = &form{tracker: t, home: w.Backend, objects: w.Objects, object: w.New}
	old := w.Old
	if w.Backend != nil && w.Backend.Converts() {
		if n.after.home = t.Backend(w.Backend.Resource); n.after.home == nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("the storage of %s is being replaced; try again", w.Backend.Resource))
		}
		if err := n.settle(); err != nil || old == nil {
			return err
		}
		key, err := w.Backend.Key(old)
		if old = n.after.home.New(); err == nil {
			err = n.after.home.Storage.Get(ctx, key, storage.GetOptions{}, old)
		}
		if err != nil {
			return err
		}
		dropBookkeeping(metaOf(old))
	}
	if old != nil {
		n.before = n.after.of(old)
	}
	return nil
}

// settle makes after as it would be stored, with its defaults and without the differences that storage does not keep.
func (n *Need) settle() error {
	if n.after.stored != nil {
		return nil
	}
	settled, err := n.after.asStored(n.write.Backend, n.write.New)
	if err == nil {
		n.after = settled
	}
	return err
}

// looksSame is a quick test for guarded fields that are as they were. It may say no, though they are.
func (n *Need) looksSame(c configuration.Check, quiet bool) (bool, error) {
	if n.before == nil {
		return false, nil
	}
	if quiet && !slices.ContainsFunc(c.Fields, func(path []string) bool { return !isContent(path[0]) }) {
		// A conversion webhook may keep a field of another version in an annotation.
		_, custom := n.after.object.(runtime.Unstructured)
		if !custom || c.Version == "" || c.Version == n.after.home.Kind().Version ||
			maps.Equal(metaOf(n.before.object).GetAnnotations(), metaOf(n.after.object).GetAnnotations()) {
			return true, nil
		}
	}
	before, err := n.before.in(c.Version)
	if err != nil {
		return false, err
	}
	after, err := n.after.in(c.Version)
	if err != nil {
		return false, err
	}
	if c.Fields == nil {
		return SameContent(before, after), nil
	}
	return !slices.ContainsFunc(c.Fields, func(path []string) bool { return !sameAt(before, after, path) }), nil
}

// consider adds the check if the write needs it.
func (n *Need) consider(ctx context.Context, c configuration.Check, same bool, matchers *[2]*configuration.Matcher) error {
	var content struct {
		Matches [2]bool
		Fields  [2]document
	}
	var broken error
	for i, f := range [...]*form{n.before, n.after} {
		if f == nil {
			continue
		}
		if matchers[i] == nil {
			f = f.unmarked()
			matchers[i] = &configuration.Matcher{Attributes: n.attributes(f.object), Hideable: n.write.Backend != nil, InVersion: f.in}
		}
		var err error
		if content.Matches[i], broken, err = matchers[i].Match(ctx, c); err != nil { // Only the new object's being broken refuses the write that would mend it.
			return err
		}
	}
	if content.Matches == [2]bool{} || same && content.Matches == [2]bool{true, true} {
		return nil
	}
	if n.write.Backend == nil {
		return broken
	}

	if err := n.settle(); err != nil {
		return err
	}
	for i, f := range [...]*form{n.before, n.after} {
		if f != nil {
			whole, err := f.document(c.Version)
			if err != nil {
				return err
			}
			content.Fields[i] = guardedBy(c.Fields, n.write.Resource.GroupResource(), whole)
		}
	}
	switch {
	case content.Matches == [2]bool{true, true} && reflect.DeepEqual(content.Fields[0], content.Fields[1]):
		return nil
	case broken != nil:
		return broken
	}
	n.unguarded = n.unguarded || !content.Matches[0]
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return n.add(c, string(text))
}

// add binds the check to the content. Entries that have one name are one check, which is bound to the content of each.
func (n *Need) add(c configuration.Check, content string) error {
	i := slices.IndexFunc(n.Checks, func(other initialization.Check) bool { return other.Name == c.Unopened.Name })
	if i < 0 {
		if i = len(n.Checks); i == initialization.MaxSteps {
			return n.refuse(fmt.Errorf("it needs more than %d checks; narrow their rules", initialization.MaxSteps))
		}
		n.Checks = append(n.Checks, c.Unopened)
	}
	check := &n.Checks[i]
	if check.Webhook != c.Unopened.Webhook || check.Approvals != c.Unopened.Approvals || !slices.Equal(check.Subjects, c.Unopened.Subjects) {
		return n.refuse(fmt.Errorf("it needs two checks named %q, which have different answerers; rename the one in %s", check.Name, c.Origin))
	}
	if check.FailurePolicy == admissionregistrationv1.Ignore {
		check.FailurePolicy, check.TimeoutSeconds = c.Unopened.FailurePolicy, max(check.TimeoutSeconds, c.Unopened.TimeoutSeconds)
	}
	check.Content = digest(check.Content, content)
	check.Digest = digest(check.Digest, string(metaOf(n.write.New).GetUID()), c.Definition, check.Content)
	n.configured = append(n.configured, c)
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Content returns what is kept of an update that needs checks.
func (n *Need) Content(subresource string) (rules.Content, error) {
	version := n.write.Resource.Version
	before, err := n.before.document(version)
	if err != nil {
		return rules.Content{}, err
	}
	after, err := n.after.document(version)
	content := rules.Content{Version: version, Subresource: subresource, Object: n.after.stored, Paths: diff(before, after), Unguarded: n.unguarded}
	for _, c := range n.configured {
		for _, path := range c.Fields {
			if n.unguarded && !isContent(path[0]) {
				include(content.Paths, path)
			}
		}
	}
	return content, err
}

// Varies returns a guarded field that the update changes, and to another value than the staged change does. It returns "" if there is none.
func (n *Need) Varies(s *rules.Staged) string {
	staged, err := n.after.decoded(s.Content.Object)
	if err != nil {
		return ""
	}
	for _, c := range n.configured {
		var parts [3]document
		for i, f := range [...]*form{n.before, staged, n.after} {
			whole, _ := f.document(c.Version) // Without it the fields differ, which is the safe side.
			parts[i] = guardedBy(c.Fields, n.write.Resource.GroupResource(), whole)
		}
		if field := firstCommon(diff(parts[0], parts[2]), diff(parts[1], parts[2])); field != "" {
			return field
		}
	}
	return ""
}

// attributes are those of a write of the object alone.
func (n *Need) attributes(object runtime.Object) admission.Attributes {
	w, obj, operation := n.write, metaOf(n.write.New), admission.Update
	if w.Old == nil {
		operation = admission.Create
	}
	namespace := obj.GetNamespace()
	if w.Resource.GroupResource() == corev1.Resource("namespaces") {
		namespace = obj.GetName()
	}
	return admission.NewAttributesRecord(object, nil, schema.GroupVersionKind{}, namespace, obj.GetName(), w.Resource, "", operation, nil, false, w.User)
}

func (n *Need) refuse(reason error) error {
	return apierrors.NewForbidden(n.write.Resource.GroupResource(), metaOf(n.write.New).GetName(), reason)
}

// metaOf is for objects whose metadata storage or admission has read already.
func metaOf(object runtime.Object) metav1.Object {
	obj, _ := meta.Accessor(object)
	return obj
}
