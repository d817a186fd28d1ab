package policies

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/hostapi"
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
	switch plugin := plugin.(type) {
	case *validating.Plugin:
		return validator{plugin, p.validating}
	case *mutating.Plugin:
		if p.mutating != nil {
			return mutator{plugin, p.mutating}
		}
	}
	return plugin
}

type validator struct {
	admission.ValidationInterface
	source *source
}

func (v validator) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return v.source.asOutage(v.ValidationInterface.Validate(ctx, a, o))
}

type mutator struct {
	admission.MutationInterface
	source *source
}

func (m mutator) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return m.source.asOutage(m.MutationInterface.Admit(ctx, a, o))
}

// asOutage returns err itself if it is nil, or a policy's verdict.
func (s *source) asOutage(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || refusal.ErrStatus.Details == nil {
		return err
	}
	causes := refusal.ErrStatus.Details.Causes
	if len(causes) == 0 {
		if strings.HasSuffix(refusal.ErrStatus.Message, "not yet ready to handle request") {
			return outage("admission policies", &trouble{err: errors.New("they have not been compiled yet")})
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
	return outage(fmt.Sprintf("admission policy %q", policy), t)
}

func outage(subject string, t *trouble) error {
	if t.lasting {
		return hostapi.Loading(subject+" cannot be evaluated", initialization.CauseConfigurationFailure, t.err, 0)
	}
	return hostapi.Loading(subject+" cannot be evaluated yet", initialization.CauseConfigurationPending, t.err, 1)
}
