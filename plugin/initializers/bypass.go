package initializers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/auditkey"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// chosenSteps returns the steps that a creator lists in place of the configured ones.
func (p *plugin) chosenSteps(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, annotation string) ([]initialization.Step, error) {
	resource, who := a.GetResource().GroupResource(), creator(a)
	permitted, err := p.gate.Access.MayInitialize(ctx, who, a.GetResource(), a.GetNamespace(), a.GetName())
	if err != nil {
		return nil, err
	}
	if !permitted {
		return nil, admission.NewForbidden(a, fmt.Errorf("a create with annotation %s needs %s, which user %q lacks; remove the annotation",
			initialization.Annotation, reply.Permission(resource), who.GetName()))
	}
	answer, err := rules.Parse(annotation)
	if err != nil {
		return nil, err
	}

	stored := p.gate.Stores(resource)
	configured, err := p.gate.Configuration.Match(ctx, a, o, stored)
	// An administrator passes every step's subjects, and so can bypass even a configuration that is broken.
	if err != nil && (len(answer.Pending) > 0 || !rules.IsAdministrator(who)) {
		return nil, err
	}
	steps, err := rules.Choose(answer, configured, who, a.GetNamespace(), func(name string) (initialization.Step, error) {
		return p.gate.Configuration.PolicyFor(ctx, a, o, name)
	})
	if err != nil {
		return nil, err
	}
	if len(steps) > 0 && !stored {
		return nil, admission.NewForbidden(a, fmt.Errorf("%s cannot wait for initializers, because it is not stored through this server's RESTOptionsGetter", resource))
	}
	leftOut := slices.DeleteFunc(names(configured), func(name string) bool { return slices.Contains(answer.Pending, name) })
	if len(leftOut) > 0 || len(steps) == 0 {
		audit.AddAuditAnnotation(ctx, auditkey.Bypassed, cmp.Or(strings.Join(leftOut, ","), "all"))
	}
	return steps, nil
}

// isMirrorPod reports whether a node is recording a pod that it runs already. The annotation alone proves nothing.
func isMirrorPod(a admission.Attributes, obj metav1.Object) bool {
	if a.GetResource().GroupResource() != corev1.Resource("pods") {
		return false
	}
	_, mirror := metadata.Annotation(obj, corev1.MirrorPodAnnotationKey)
	return mirror && slices.Contains(creator(a).GetGroups(), user.NodesGroup)
}

// creator is anonymous in a server that authenticates nobody.
func creator(a admission.Attributes) user.Info {
	if who := a.GetUserInfo(); who != nil {
		return who
	}
	return &user.DefaultInfo{Name: user.Anonymous}
}
