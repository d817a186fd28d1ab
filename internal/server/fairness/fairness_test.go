package fairness

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	endpoints "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/apiserver/pkg/util/flowcontrol/request"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/gate/inflight"
)

func workloads(verb, name string, groups ...string) flowcontrol.RequestDigest {
	return flowcontrol.RequestDigest{
		User:        &user.DefaultInfo{Name: name, Groups: append(groups, user.AllAuthenticated)},
		RequestInfo: &endpoints.RequestInfo{IsResourceRequest: true, Verb: verb, APIGroup: "sample.vestibule.dev", Resource: "workloads", Namespace: "a"},
	}
}

func TestClassify(t *testing.T) {
	b := BuiltIn(600, authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetUser().GetName() == "ivy" && a.GetVerb() == "initialize" {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	}), []string{"/livez"}).(*builtIn)
	path := func(verb, path string) flowcontrol.RequestDigest {
		return flowcontrol.RequestDigest{User: &user.DefaultInfo{Name: user.Anonymous}, RequestInfo: &endpoints.RequestInfo{Verb: verb, Path: path}}
	}
	for name, tc := range map[string]struct {
		digest         flowcontrol.RequestDigest
		apply, optedIn bool
		want           string
	}{
		"an administrator's create":       {digest: workloads("create", "root", user.SystemPrivilegedGroup), want: exempt},
		"a probe":                         {digest: path("get", "/livez"), want: exempt},
		"a body for a probe":              {digest: path("post", "/livez"), want: others},
		"discovery":                       {digest: path("get", "/apis"), want: others},
		"a create":                        {digest: workloads("create", "bob"), want: creates},
		"an apply":                        {digest: workloads("patch", "bob"), apply: true, want: creates},
		"an update":                       {digest: workloads("update", "bob"), want: others},
		"an update that opts in":          {digest: workloads("update", "bob"), optedIn: true, want: others},
		"a group with a level's name":     {digest: workloads("update", "bob", initializers), want: others},
		"an initializer's watch":          {digest: workloads("watch", "ivy"), want: initializers},
		"an initializer's update":         {digest: workloads("update", "ivy"), want: initializers},
		"an initializer's opted-in apply": {digest: workloads("patch", "ivy"), apply: true, optedIn: true, want: initializers},
		"an initializer's plain apply":    {digest: workloads("patch", "ivy"), apply: true, want: creates},
		"an initializer's create":         {digest: workloads("create", "ivy"), want: creates},
	} {
		if got := b.classify(inflight.With(t.Context(), &inflight.Request{Apply: tc.apply, OptedIn: tc.optedIn}), tc.digest); got != tc.want {
			t.Errorf("%s: got the level %s, want %s", name, got, tc.want)
		}
	}
}

func TestAShareBindsOneUser(t *testing.T) {
	s := newShares(2)
	var ran []string
	s.run(t.Context(), "alice", 5, func() {
		ran = append(ran, "more than a share")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		s.run(ctx, "alice", 1, func() { ran = append(ran, "meanwhile") })
		s.run(t.Context(), "bob", 1, func() { ran = append(ran, "another user") })
	})
	s.run(t.Context(), "alice", 2, func() { ran = append(ran, "afterwards") })
	if diff := cmp.Diff([]string{"more than a share", "another user", "afterwards"}, ran); diff != "" {
		t.Errorf("what ran (-want +got):\n%s", diff)
	}
	if len(s.byUser) > 0 {
		t.Errorf("idle users are remembered: %v", s.byUser)
	}
}

// shipped returns a running controller that has read deploy/flowcontrol.yaml.
func shipped(t *testing.T) flowcontrol.Interface {
	content, err := os.ReadFile("../../../deploy/flowcontrol.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var schemas []flowcontrolv1.FlowSchema
	levels := []flowcontrolv1.PriorityLevelConfiguration{{ObjectMeta: named(exempt), Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type: flowcontrolv1.PriorityLevelEnablementExempt, Exempt: &flowcontrolv1.ExemptPriorityLevelConfiguration{NominalConcurrencyShares: new(int32(0))},
	}}}
	for document := range strings.SplitSeq(string(content), "\n---\n") {
		if strings.Contains(document, "kind: FlowSchema") {
			schemas = append(schemas, decode[flowcontrolv1.FlowSchema](t, document))
		} else {
			levels = append(levels, decode[flowcontrolv1.PriorityLevelConfiguration](t, document))
		}
	}
	controller := newFixed(600, schemas, levels)
	go func() { _ = controller.Run(t.Context().Done()) }()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return cmp.Equal(runsAt(ctx, controller, workloads("update", "bob")), []string{"vestibule-applies"}), nil
	}); err != nil {
		t.Fatalf("the configuration is not in force: %v", err)
	}
	return controller
}

func decode[T any](t *testing.T, document string) (obj T) {
	if err := yaml.UnmarshalStrict([]byte(document), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// runsAt returns a level for each time that the request is executed.
func runsAt(ctx context.Context, controller flowcontrol.Interface, digest flowcontrol.RequestDigest) (levels []string) {
	var noted string
	controller.Handle(ctx, digest,
		func(_ *flowcontrolv1.FlowSchema, level *flowcontrolv1.PriorityLevelConfiguration, _ string) {
			noted = level.Name
		},
		func() request.WorkEstimate { return request.WorkEstimate{InitialSeats: 1} }, func(bool) {}, func() { levels = append(levels, noted) })
	return levels
}

func TestCreatesAreExemptOnlyInTheHost(t *testing.T) {
	host := shipped(t)
	c := &server.Config{FlowControl: host, MaxRequestsInFlight: 400, MaxMutatingRequestsInFlight: 200}
	BoundCreates(c)
	unlisted := workloads("create", "bob")
	unlisted.RequestInfo.Resource = "widgets"
	for name, tc := range map[string]struct {
		controller flowcontrol.Interface
		digest     flowcontrol.RequestDigest
		want       string
	}{
		"in the host":        {host, workloads("create", "bob"), exempt},
		"in the server":      {c.FlowControl, workloads("create", "bob"), "vestibule-applies"},
		"an administrator's": {c.FlowControl, workloads("create", "root", user.SystemPrivilegedGroup), exempt},
		"another resource's": {c.FlowControl, unlisted, "catch-all"},
	} {
		if diff := cmp.Diff([]string{tc.want}, runsAt(t.Context(), tc.controller, tc.digest)); diff != "" {
			t.Errorf("%s: the levels at which it ran (-want +got):\n%s", name, diff)
		}
	}
}
