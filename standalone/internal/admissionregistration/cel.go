package admissionregistration

import (
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/vestibule/vestibule/internal/server/apigroup"
)

const maxMatchConditions = 64

// expressions compiles the CEL of one object, with the variables that the plugin which runs it declares.
type expressions struct {
	compiler plugincel.Compiler
	declared plugincel.OptionalVariableDeclarations
}

func baseEnvironment() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
}

// policyExpressions compiles a policy's variables, which its other expressions may then use.
func policyExpressions(paramKind *v1.ParamKind, variables []v1.Variable, path *field.Path) (expressions, field.ErrorList) {
	compiler, err := plugincel.NewCompositedCompiler(baseEnvironment())
	if err != nil {
		return expressions{compiler: plugincel.NewCompiler(baseEnvironment())}, field.ErrorList{field.InternalError(path, err)}
	}
	e := expressions{compiler, plugincel.OptionalVariableDeclarations{HasParams: paramKind != nil, HasAuthorizer: true}}
	var errs field.ErrorList
	names := sets.New[string]()
	for i, variable := range variables {
		errs = append(errs, apigroup.UniqueName(path.Index(i).Child("name"), variable.Name, names, isVariableName)...)
		compiled := compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, e.declared, environment.NewExpressions)
		errs = append(errs, compileErrors(compiled, path.Index(i).Child("expression"))...)
	}
	return e, errs
}

func isVariableName(name string) []string {
	if escaped, _ := apiservercel.Escape(name); escaped == "__"+name+"__" {
		return []string{"must not be a word that CEL reserves"}
	}
	return content.IsCIdentifier(name)
}

func (e expressions) validate(expression plugincel.ExpressionAccessor, path *field.Path) field.ErrorList {
	return compileErrors(e.compiler.CompileCELExpression(expression, e.declared, environment.NewExpressions), path)
}

// validateConditions checks match conditions, which are evaluated before any variable.
func validateConditions(paramKind *v1.ParamKind, conditions []v1.MatchCondition, path *field.Path) field.ErrorList {
	if len(conditions) == 0 {
		return nil
	}
	if len(conditions) > maxMatchConditions {
		return field.ErrorList{field.TooMany(path, len(conditions), maxMatchConditions)}
	}
	e := expressions{plugincel.NewCompiler(baseEnvironment()), plugincel.OptionalVariableDeclarations{HasParams: paramKind != nil, HasAuthorizer: true}}
	var errs field.ErrorList
	names := sets.New[string]()
	for i := range conditions {
		errs = append(errs, apigroup.UniqueName(path.Index(i).Child("name"), conditions[i].Name, names, content.IsLabelKey)...)
		errs = append(errs, e.validate((*matchconditions.MatchCondition)(&conditions[i]), path.Index(i).Child("expression"))...)
	}
	return errs
}

func compileErrors(result plugincel.CompilationResult, path *field.Path) field.ErrorList {
	switch source := result.ExpressionAccessor.GetExpression(); {
	case strings.TrimSpace(source) == "":
		return field.ErrorList{field.Required(path, "")}
	case result.Error != nil:
		return field.ErrorList{field.Invalid(path, source, result.Error.Detail)}
	}
	return nil
}
