// Package answers authorizes the requests of initializers and checks, behind a host, with few access reviews.
//
// Upstream's delegating authorizer caches by the object's name and sends 200 reviews a second,
// and every answer is for a new object.
package answers

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/utils/lru"

	"github.com/vestibule/vestibule/initialization"
)

const (
	// permission is both the verb and the subresource that let a user initialize.
	permission      = "initialize"
	maxInitializers = 1024
	// rulesLifetime is how long it may go unnoticed that the host has gained an authorization webhook.
	rulesLifetime = time.Second
	hostTimeout   = 10 * time.Second
)

// Authorizer returns one that decides as delegate does. It returns delegate itself unless
// that is just what upstream's DelegatingAuthorizationOptions make: any other may deny by name.
func Authorizer(delegate authorizer.Authorizer, host authorizationclient.AuthorizationV1Interface) (authorizer.Authorizer, error) {
	if !onlyDelegates(delegate) {
		return delegate, nil
	}
	direct, err := authorizerfactory.DelegatingAuthorizerConfig{SubjectAccessReviewClient: host, WebhookRetryBackoff: &wait.Backoff{Steps: 1}}.New()
	if err != nil {
		return nil, err
	}
	return &shared{Authorizer: delegate, direct: direct, host: host, initializers: lru.New(maxInitializers)}, nil
}

// onlyDelegates reads the names in upstream's union, which has no method that lists them.
func onlyDelegates(a authorizer.Authorizer) bool {
	union := reflect.ValueOf(a)
	if union.Kind() != reflect.Struct || union.Type().PkgPath() != "k8s.io/apiserver/pkg/authorization/union" {
		return false
	}
	chain := union.FieldByName("chain")
	if chain.Kind() != reflect.Slice {
		return false
	}
	var last string
	for _, member := range chain.Seq2() {
		last = member.FieldByName("AuthorizerName").String()
		if !slices.Contains([]string{"kubernetes.io/always-allow-groups", "kubernetes.io/always-allow-paths", "kubernetes.io/webhook"}, last) {
			return false
		}
	}
	return last == "kubernetes.io/webhook"
}

// shared lets the answers for all objects share one of the delegate's decisions. It keeps none
// itself, so the delegate's cache alone says how long a revoked permission lasts.
type shared struct {
	authorizer.Authorizer
	// direct asks the host with no cache, and without the delegate's rate limit.
	direct authorizer.Authorizer
	host   authorizationclient.AuthorizationV1Interface
	// initializers are the names of users who were found to have the permission. They choose the way to a decision, and grant nothing.
	initializers *lru.Cache

	mu        sync.Mutex
	rulesOnly atomic.Pointer[bool]
	askedAt   time.Time
}

func (s *shared) Authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	if !s.isAnswer(a) {
		return s.Authorizer.Authorize(ctx, a)
	}
	decision, reason, err := s.Authorizer.Authorize(ctx, anyObject{a})
	if decision == authorizer.DecisionAllow && !s.hasOnlyRules(ctx) {
		decision, reason, err = s.direct.Authorize(ctx, a)
	}
	if decision != authorizer.DecisionAllow {
		return s.Authorizer.Authorize(ctx, a)
	}
	if asksPermission(a) {
		s.initializers.Add(a.GetUser().GetName(), nil)
	}
	return decision, reason, err
}

func (s *shared) isAnswer(a authorizer.Attributes) bool {
	switch {
	case a.GetName() == "" || a.GetUser() == nil:
		return false
	case asksPermission(a), a.GetSubresource() == initialization.ReviewSubresource:
		return true
	case a.GetVerb() == "update", a.GetVerb() == "patch", a.GetVerb() == "get":
		_, known := s.initializers.Get(a.GetUser().GetName())
		return known
	}
	return false
}

func asksPermission(a authorizer.Attributes) bool {
	return a.GetVerb() == permission || a.GetSubresource() == permission
}

// hasOnlyRules reports whether all of the host's authorizers can list their rules, as RBAC can and a
// webhook cannot. Rules only grant, so what they allow for a name that none lists they allow for every name.
func (s *shared) hasOnlyRules(ctx context.Context) bool {
	if last := s.rulesOnly.Load(); last == nil {
		s.mu.Lock()
	} else if !s.mu.TryLock() { // A slow host delays only the request that asks it.
		return *last
	}
	defer s.mu.Unlock()
	if time.Since(s.askedAt) > rulesLifetime {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hostTimeout)
		defer cancel()
		review, err := s.host.SelfSubjectRulesReviews().Create(ctx, &authorizationv1.SelfSubjectRulesReview{
			Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceDefault},
		}, metav1.CreateOptions{})
		s.rulesOnly.Store(new(err == nil && !review.Status.Incomplete))
		s.askedAt = time.Now()
	}
	return *s.rulesOnly.Load()
}

// anyObject asks about every object of a namespace, by a name that none can have. The
// empty name would not do: a rule matches it if a template has left resourceNames as [""].
type anyObject struct{ authorizer.Attributes }

func (anyObject) GetName() string { return "vestibule.dev/any-object" }
