package fairness

import (
	"context"
	"slices"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing"
	"k8s.io/apiserver/pkg/util/flowcontrol/request"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// The priority levels. Each has a FlowSchema of the same name.
const (
	exempt       = flowcontrolv1.PriorityLevelConfigurationNameExempt
	creates      = "creates"
	initializers = "initializers"
	others       = "others"
)

// usersToFill is how many users it takes to have all of a level's seats.
const usersToFill = 3

// percentOfSeats divides the server's seats. No level lends any, so none has to wait for their return.
var percentOfSeats = map[string]int{creates: 50, initializers: 25, others: 25}

type level struct {
	schema        flowcontrolv1.FlowSchema
	configuration flowcontrolv1.PriorityLevelConfiguration
	shares        *shares
}

type builtIn struct {
	flowcontrol.Interface
	access inflight.Access
	probes []string
	levels map[string]*level
}

// BuiltIn returns the flow control of a server that has no host to configure it.
// Members of system:masters are exempt, and so is a GET of one of the probes' paths.
func BuiltIn(seats int, permissions authorizer.UnconditionalAuthorizer, probes []string) flowcontrol.Interface {
	b := &builtIn{access: inflight.Access{Authorizer: permissions}, probes: probes, levels: map[string]*level{}}
	var (
		schemas        []flowcontrolv1.FlowSchema
		configurations []flowcontrolv1.PriorityLevelConfiguration
	)
	for name, percent := range percentOfSeats {
		l := &level{newSchema(name), newConfiguration(name, percent), newShares(seats * percent / 100 / usersToFill)}
		b.levels[name], schemas, configurations = l, append(schemas, l.schema), append(configurations, l.configuration)
	}
	b.Interface = newFixed(seats, schemas, configurations)
	return b
}

func (b *builtIn) Handle(ctx context.Context, digest flowcontrol.RequestDigest,
	note func(*flowcontrolv1.FlowSchema, *flowcontrolv1.PriorityLevelConfiguration, string),
	estimate func() request.WorkEstimate, queued fairqueuing.QueueNoteFn, execute func(),
) {
	name := b.classify(ctx, digest)
	if name == exempt {
		execute()
		return
	}
	l, requester := b.levels[name], digest.User.GetName()
	note(&l.schema, &l.configuration, requester)
	work := estimate()
	// A FlowSchema cannot ask what a user may do, so each matches a group that only this digest has.
	digest.User = &user.DefaultInfo{Name: requester, Groups: []string{name, user.AllAuthenticated}}
	l.shares.run(ctx, requester, work.MaxSeats(), func() {
		b.Interface.Handle(ctx, digest, func(*flowcontrolv1.FlowSchema, *flowcontrolv1.PriorityLevelConfiguration, string) {},
			func() request.WorkEstimate { return work }, queued, execute)
	})
}

// classify returns the name of a request's level. It looks for a create before it looks at
// permissions, because a creator whose role has every verb may initialize too.
func (b *builtIn) classify(ctx context.Context, digest flowcontrol.RequestDigest) string {
	info, t := digest.RequestInfo, inflight.From(ctx)
	switch {
	case rules.IsAdministrator(digest.User), info.Verb == "get" && slices.Contains(b.probes, info.Path):
		return exempt
	case !info.IsResourceRequest:
		return others
	case info.Subresource == initialization.ReviewSubresource:
		if attributes, err := filters.GetAuthorizerAttributes(ctx); err == nil {
			if decision, _, _ := b.access.Authorizer.Authorize(ctx, attributes); decision == authorizer.DecisionAllow {
				return initializers
			}
		}
		return others
	case info.Verb == "create", t.Apply && !t.OptedIn && info.Subresource == "":
		return creates
	}
	resource := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	if may, _ := b.access.MayInitialize(ctx, digest.User, resource, info.Namespace, info.Name); may { // Authorization reports the error.
		return initializers
	}
	return others
}

// named gives the name as the UID too, since the UID is what a response's headers tell.
func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, UID: types.UID(name)} }

func newSchema(name string) flowcontrolv1.FlowSchema {
	all := []string{"*"}
	return flowcontrolv1.FlowSchema{ObjectMeta: named(name), Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: name},
		DistinguisherMethod:        &flowcontrolv1.FlowDistinguisherMethod{Type: flowcontrolv1.FlowDistinguisherMethodByUserType},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:         []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: name}}},
			ResourceRules:    []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, Namespaces: all, ClusterScope: true}},
			NonResourceRules: []flowcontrolv1.NonResourcePolicyRule{{Verbs: all, NonResourceURLs: all}},
		}},
	}}
}

func newConfiguration(name string, percent int) flowcontrolv1.PriorityLevelConfiguration {
	return flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: named(name), Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type: flowcontrolv1.PriorityLevelEnablementLimited,
		Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(percent * 100)), // Upstream adds a catch-all level, which is unused, with 5.
			LimitResponse: flowcontrolv1.LimitResponse{
				Type:    flowcontrolv1.LimitResponseTypeQueue,
				Queuing: &flowcontrolv1.QueuingConfiguration{Queues: 64, HandSize: 6, QueueLengthLimit: 500},
			},
		},
	}}
}
