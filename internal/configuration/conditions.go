package configuration

import (
	"context"
	"errors"
	"fmt"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/ptr"
)

// conditionBudget is what all the conditions for one create may cost together.
const conditionBudget = celconfig.RuntimeCELCostBudget

var errOverBudget = fmt.Errorf("the conditions of all initializers have used up their budget of %d for one create", conditionBudget)

// compiler is built on first use, since most servers have no conditions.
var compiler = sync.OnceValue(func() cel.Compiler {
	return cel.NewCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
})

func compileConditions(conditions []admissionregistrationv1.MatchCondition, path *field.Path) (compiled []cel.ConditionEvaluator, errs field.ErrorList) {
	for i, condition := range conditions {
		result := compiler().CompileCELExpression(ptr.To(matchconditions.MatchCondition(condition)),
			cel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.StoredExpressions)
		if result.Error != nil {
			errs = append(errs, field.Invalid(path.Index(i).Child("expression"), field.OmitValueType{}, result.Error.Detail))
		}
		compiled = append(compiled, cel.NewCondition([]cel.CompilationResult{result}))
	}
	return compiled, errs
}

// budgeted evaluates an entry's conditions, up to the first that is false. They draw on the
// create's budget, where upstream's matcher would give each entry a new one.
type budgeted struct {
	conditions []cel.ConditionEvaluator
	left       *int64
}

func (b budgeted) ForInput(ctx context.Context, attributes *admission.VersionedAttributes, request *admissionv1.AdmissionRequest,
	bindings cel.OptionalVariableBindings, namespace *corev1.Namespace, _ int64,
) ([]cel.EvaluationResult, int64, error) {
	var all []cel.EvaluationResult
	for _, condition := range b.conditions {
		if *b.left <= 0 {
			return nil, 0, errOverBudget
		}
		results, left, err := condition.ForInput(ctx, attributes, request, bindings, namespace, *b.left)
		if errors.Is(err, apiservercel.ErrOutOfBudget) {
			*b.left, err = 0, errOverBudget
		}
		if err != nil {
			return nil, 0, err
		}
		*b.left, all = left, append(all, results...)
		if value := results[0].EvalResult; value != nil && value.Value() == false {
			break
		}
	}
	return all, *b.left, nil
}

// CompilationErrors returns none, since an entry that has any is not evaluated.
func (budgeted) CompilationErrors() []error { return nil }
