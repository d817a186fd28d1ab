package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	compiledInCheck = "inside.example.com"
	imposedCheck    = "imposed-check.example.com"
)

// flaky holds the reviews for which judge has panicked or failed already.
var flaky sync.Map

// judge does as the new object's data says.
func judge(_ context.Context, req *runner.CheckRequest, old, obj *corev1.ConfigMap) error {
	do := obj.Data["do"]
	if _, again := flaky.LoadOrStore(req.ReviewUID, true); !again && do == "panic" {
		panic("a secret")
	} else if !again && do == "fail" {
		return errors.New("the scanner is down")
	}
	if do == "reject" {
		return runner.Reject(errors.New("it is bad"))
	}
	was := "nothing"
	if old != nil {
		was = old.Data["do"]
	}
	req.Message = fmt.Sprintf("%s of %s from %s to %s", req.Name, req.Requester.Username, was, do)
	return nil
}

func TestCheckFunction(t *testing.T) {
	t.Parallel()
	check := func(s *scene, name string, subjects []rbacv1.Subject) {
		c := v1alpha1.InitializerConfiguration{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "InitializerConfiguration"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Checks: []v1alpha1.Check{{
				Name: name, Subjects: subjects, ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"check": name}},
				Rules: []admissionregistrationv1.Rule{{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}}},
			}},
		}
		body, err := json.Marshal(c)
		testkit.Must(s.t, err)
		testkit.Must(s.t, kubernetes.NewForConfigOrDie(server.Admin()).RESTClient().Post().
			AbsPath("/apis/vestibule.dev/v1alpha1/initializerconfigurations").Body(body).Do(s.t.Context()).Error())
	}

	t.Run("imposed", func(t *testing.T) { tryCheck(t, imposedCheck, nil) })
	t.Run("compiled in", func(t *testing.T) {
		check(newScene(t), compiledInCheck, nil)
		tryCheck(t, compiledInCheck, nil)
	})
	t.Run("outside", func(t *testing.T) {
		const name = "outside.example.com"
		scanner := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "scanner"}}
		check(newScene(t), name, scanner)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		config := grantReviews(t, scanner)
		running.Go(func() {
			if err := runner.RunChecks(ctx, config, runner.NewCheck(name, configMaps, judge)); err != nil {
				t.Error(err)
			}
		})
		tryCheck(t, name, []string{"scanner"})
	})
}

// grantReviews gives a user just what RunChecks says that it needs.
func grantReviews(t *testing.T, user []rbacv1.Subject) *rest.Config {
	rbac, named := kubernetes.NewForConfigOrDie(server.Admin()).RbacV1(), metav1.ObjectMeta{Name: "reviews"}
	_, err := rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps/admissionreview"}, Verbs: []string{"get", "create"}},
	}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = rbac.ClusterRoleBindings().Create(t.Context(),
		&rbacv1.ClusterRoleBinding{ObjectMeta: named, Subjects: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	return server.User(user[0].Name)
}

func tryCheck(t *testing.T, name string, by []string) {
	client := kubernetes.NewForConfigOrDie(server.User("alice", "system:masters")).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	passed := func(obj *corev1.ConfigMap, change string) {
		t.Helper()
		records, err := initialization.ReadRecords(obj)
		testkit.Must(t, err)
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice", By: by, Time: records[name].Time, Message: name + " of alice " + change}, records[name])
	}
	obj, err := client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"check": name}}, Data: map[string]string{"do": "pass"},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)
	passed(obj, "from nothing to pass")
	for _, do := range []string{"fail", "panic"} {
		was := obj.Data["do"]
		obj.Data["do"] = do
		obj, err = client.Update(t.Context(), obj, metav1.UpdateOptions{})
		testkit.Must(t, err)
		passed(obj, "from "+was+" to "+do)
	}
	obj.Data["do"] = "reject"
	_, err = client.Update(t.Context(), obj, metav1.UpdateOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "it is bad"))
}

func TestBadChecksAreRefused(t *testing.T) {
	t.Parallel()
	good := runner.NewCheck("a.example.com", configMaps, judge)
	for want, checks := range map[string][]*runner.Check{
		"no check":       nil,
		"three or more":  {runner.NewCheck("scan", configMaps, judge)},
		"no function":    {runner.NewCheck[corev1.ConfigMap]("a.example.com", configMaps, nil)},
		"is given twice": {good, good},
	} {
		if err := runner.RunChecks(t.Context(), server.Admin(), checks...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
