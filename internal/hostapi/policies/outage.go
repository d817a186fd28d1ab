package policies

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/outage"
)

// Upstream's errors have no types, so these tell them apart by their words.
var (
	// unevaluated captures the name of a policy that was not evaluated, and the reason.
	unevaluated = regexp.MustCompile(`^(?:ValidatingAdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding '[^']+')? denied request: failed to configure (?:policy|binding): (.*)`)
	// verdict matches the reasons that are an answer about the request all the same.
	verdict = regexp.MustCompile(`^(no params found for policy binding|namespaces? "[^"]*" not found)`)
	// unloaded matches the reasons that say that the parameters' kind is not known, or not listed.
	unloaded = regexp.MustCompile(`^(failed to find resource referenced by paramKind|paramKind kind )`)
)

// Decorate makes a policy plugin answer 503 where it could not evaluate a policy. It must be given the bare plugin.
func (p *Plugins) Decorate(plugin admission.Interface, _ string) admission.Interface {
	var s *source
	switch plugin.(type) {
	case *validating.Plugin:
		s = p.validating
	case *mutating.Plugin:
		s = p.mutating
	}
	if s == nil {
		return plugin
	}
	return hostapi.Intercept(plugin, func(next hostapi.Phase) hostapi.Phase {
		return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
			return s.asOutage(next(ctx, a, o))
		}
	})
}

// asOutage returns err itself if it is nil, or a policy's verdict.
func (s *source) asOutage(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Details == nil {
		return err
	}
	causes := refusal.ErrStatus.Details.Causes
	if len(causes) == 0 {
		if _, isVerdict := outage.Refusal(refusal); !isVerdict && apierrors.IsForbidden(refusal) {
			return unavailable("admission policies", &trouble{err: errors.New("they have not been compiled yet")})
		}
		return err
	}
	match := unevaluated.FindStringSubmatch(causes[0].Message)
	if match == nil || verdict.MatchString(match[2]) {
		return err
	}
	policy, reason := match[1], match[2]
	t := &trouble{err: errors.New(reason), lasting: !unloaded.MatchString(reason)}
	if known := s.troubleOf(policy); known != nil && !t.lasting {
		t = known
	}
	return unavailable(fmt.Sprintf("admission policy %q", policy), t)
}

func unavailable(subject string, t *trouble) error {
	if t.lasting {
		return hostapi.Loading(subject+" cannot be evaluated", initialization.CauseConfigurationFailure, t.err, 0)
	}
	return hostapi.Loading(subject+" cannot be evaluated yet", initialization.CauseConfigurationPending, t.err, 1)
}
