//go:build e2e

package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestDeploymentWaits(t *testing.T) {
	s := newScene(t)
	s.gate(deployments)
	applied := s.start(replicated("Deployment", "web", 2, ""), "apply", "-f", "-")
	s.await(1, deployments, pending)
	s.settle()
	testkit.Equal(t, "the ReplicaSets of a pending Deployment", 0, len(s.list(replicaSets, "")))
	testkit.Equal(t, "whether the apply has returned", 0, len(applied))

	testkit.Must(t, s.answer(deployments, "web", accept))
	testkit.Must(t, testkit.Receive(t, applied))
	s.awaitScheduled(2, "app=web")
	for key := range s.await(1, replicaSets, "")[0].GetAnnotations() {
		if strings.Contains(key, "vestibule") {
			t.Errorf("the ReplicaSet has the annotation %s", key)
		}
	}
}

func TestPendingReplicaSetGetsNoPods(t *testing.T) {
	s := newScene(t)
	s.gate(replicaSets)
	s.apply(replicated("Deployment", "web", 2, ""))
	name := s.await(1, replicaSets, pending)[0].GetName()
	s.settle()
	testkit.Equal(t, "the pods of a pending ReplicaSet", 0, len(s.list(pods, "")))
	testkit.Must(t, s.answer(replicaSets, name, accept))
	s.awaitScheduled(2, "app=web")
	s.await(1, replicaSets, "")
}

// The step is slower than any wait of a controller.
func TestSidecars(t *testing.T) {
	s := newScene(t)
	s.limit("requests.cpu: 1500m, pods: 20")
	s.gate(pods)
	// Preparing this pod twice as a create would make it invalid.
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}], containers: ["
	s.apply(strings.Replace(replicated("Deployment", "web", 3, ""), "containers: [", spread, 1))
	s.apply(replicated("StatefulSet", "db", 2, "podManagementPolicy: Parallel"))
	s.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 2, completions: 2, template: " +
		strings.Replace(template("job"), "spec: {", "spec: {restartPolicy: Never, ", 1) + "}}")

	waiting := s.await(7, pods, counted)
	s.settle()
	testkit.Equal(t, "all the pods", 7, len(s.list(pods, "")))
	for _, pod := range s.list(pods, "") {
		if node, _, _ := unstructured.NestedString(pod.Object, "spec", "nodeName"); node != "" {
			t.Errorf("the pending pod %s is scheduled", pod.GetName())
		}
	}
	s.fails(s.answer(pods, waiting[0].GetName(), addSidecar("4")), "exceeded quota")
	for _, pod := range waiting {
		testkit.Must(t, s.answer(pods, pod.GetName(), addSidecar("100m")))
	}
	for app, n := range map[string]int{"web": 3, "db": 2, "job": 2} {
		for _, pod := range s.awaitScheduled(n, "app="+app) {
			testkit.Equal(t, pod.Name+"'s containers", 2, len(pod.Spec.Containers))
			testkit.Equal(t, "the mounts of its sidecar, which admission adds at the reveal", 1, len(pod.Spec.Containers[1].VolumeMounts))
		}
	}
	s.settle()
	testkit.Equal(t, "all the pods", 7, len(s.list(pods, "")))
	testkit.Equal(t, "the quota's CPU", "1400m", s.used(corev1.ResourceRequestsCPU))
}

func TestRejectedPodIsReplaced(t *testing.T) {
	s := newScene(t)
	s.gate(pods)
	s.apply(replicated("Deployment", "web", 1, ""))
	first := s.await(1, pods, counted)[0].GetName()
	testkit.Must(t, s.answer(pods, first, reject))
	testkit.Until(t, "there is another", func() bool {
		found := s.list(pods, counted)
		return len(found) == 1 && found[0].GetName() != first
	})
	s.run("delete", "deployment", "web")
	s.await(0, pods, "")
}

const barePod = "{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: app, image: app}]}}"

func TestPendingPod(t *testing.T) {
	s := newScene(t)
	s.gate(pods)
	created := s.start(barePod, "create", "-f", "-")
	s.await(1, pods, pending)

	api := "/api/v1/namespaces/" + s.namespace
	const binding = `{"apiVersion":"v1","kind":"Binding","metadata":{"name":"bare"},"target":{"name":"node"}}`
	for _, request := range []struct{ verb, path, body string }{
		{"create", "/pods/bare/binding", binding},
		{"create", "/bindings", binding},
		{"create", "/pods/bare/eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"bare"}}`},
		{"create", "/pods/bare/exec", "{}"},
		{"create", "/pods/bare/portforward", "{}"},
		{"replace", "/pods/bare/ephemeralcontainers", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"bare"},"spec":{"ephemeralContainers":[{"name":"a","image":"a"}]}}`},
		{"replace", "/pods/bare/resize", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"bare"},"spec":{"containers":[{"name":"app","image":"app"}]}}`},
	} {
		s.fails(s.try(request.body, request.verb, "--raw", api+request.path+"?includeUninitialized=true", "-f", "-"), "not initialized yet")
	}
	for _, subresource := range []string{"attach", "log", "proxy/"} {
		s.fails(s.try("", "get", "--raw", api+"/pods/bare/"+subresource+"?includeUninitialized=true"), "not initialized yet")
	}

	s.fails(s.answer(pods, "bare", addSidecar("-1")), "must be greater than or equal to 0")
	testkit.Must(t, s.answer(pods, "bare", addSidecar("100m")))
	testkit.Must(t, testkit.Receive(t, created))
	testkit.Equal(t, "the QoS class", corev1.PodQOSBurstable, s.awaitScheduled(1, "")[0].Status.QOSClass)
	s.fails(s.try("", "patch", "pod", "bare", "-p", `{"spec":{"containers":[{"name":"late","image":"late"}]}}`), "may not add or remove containers")
}

func TestNothingIsMadeForAPendingPod(t *testing.T) {
	s := newScene(t)
	s.gate(pods)
	claims := corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	s.apply(strings.Replace(replicated("Deployment", "web", 1, ""), "containers: [",
		"volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}], containers: [", 1))
	name := s.await(1, pods, counted)[0].GetName()
	s.settle()
	testkit.Equal(t, "the claims", 0, len(s.list(claims, "")))
	testkit.Must(t, s.answer(pods, name, accept))
	s.await(1, claims, "")
}

func TestCheckedPodIsScheduled(t *testing.T) {
	s := newScene(t)
	s.configure("checks", pods, "subjects: [{kind: User, name: bob}]")
	s.apply(replicated("Deployment", "web", 1, ""))
	s.approve(pods, s.await(1, pods, counted)[0].GetName())
	s.awaitScheduled(1, "app=web")
}

func TestWritesToACheckedPod(t *testing.T) {
	s := newScene(t)
	s.configure("checks", pods, "subjects: [{kind: User, name: bob}], matchConditions: [{name: alive, expression: '!has(object.metadata.deletionTimestamp)'}]")
	created := s.start("{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {schedulingGates: [{name: example.com/queue}], containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}}", "create", "-f", "-")
	s.await(1, pods, pending)
	s.approve(pods, "bare")
	testkit.Must(t, testkit.Receive(t, created))

	ungated := s.start("", "patch", "pod", "bare", "--type=merge", "-p", `{"spec":{"schedulingGates":null}}`)
	s.await(1, pods, initialization.Staged)
	s.approve(pods, "bare")
	testkit.Must(t, testkit.Receive(t, ungated))
	s.awaitScheduled(1, "")

	s.fails(s.try("", "debug", "bare", "--image=shell", "--profile=general"), "can wait for a check")
	s.fails(s.try("", "patch", "pod", "bare", "--subresource=resize", "-p", `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":2}}}]}}`), "can wait for a check")
	testkit.Must(t, s.try(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"bare"}}`, "create", "--raw", "/api/v1/namespaces/"+s.namespace+"/pods/bare/eviction", "-f", "-"))
	s.await(0, pods, "")
}

func TestCheckThatStopsSchedulingIsReported(t *testing.T) {
	s := newScene(t)
	s.apply(strings.Replace(barePod, "spec: {", "spec: {schedulerName: none, ", 1))
	s.configure("checks", pods, "fields: [spec], subjects: [{kind: User, name: bob}]")
	s.fails(s.try(`{"apiVersion":"v1","kind":"Binding","metadata":{"name":"bare"},"target":{"name":"node"}}`,
		"create", "--raw", "/api/v1/namespaces/"+s.namespace+"/pods/bare/binding", "-f", "-"), "can wait for a check")
	s.run("wait", "initializerconfiguration", s.namespace, `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=FieldCannotWait`, "--timeout=1m")
}

// asBob returns a request for an object's review by bob, who is an administrator and asks for no change.
func (s *scene) asBob(verb string, resource schema.GroupVersionResource, name string) *rest.Request {
	return kubernetes.NewForConfigOrDie(shared.User("bob", user.SystemPrivilegedGroup)).RESTClient().Verb(verb).AbsPath(
		dynamic.LegacyAPIPathResolverFunc(resource.GroupVersion().WithKind("")), resource.Group, resource.Version,
		"namespaces", s.namespace, resource.Resource, name, initialization.ReviewSubresource)
}

func (s *scene) review(resource schema.GroupVersionResource, name string) *admissionv1.AdmissionRequest {
	s.t.Helper()
	data, err := s.asBob(http.MethodGet, resource, name).DoRaw(s.t.Context())
	testkit.Must(s.t, err)
	var review admissionv1.AdmissionReview
	testkit.Must(s.t, json.Unmarshal(data, &review))
	return review.Request
}

func (s *scene) approve(resource schema.GroupVersionResource, name string) {
	s.t.Helper()
	answer := fmt.Appendf(nil, `{"response":{"uid":%q,"allowed":true}}`, s.review(resource, name).UID)
	testkit.Must(s.t, s.asBob(http.MethodPost, resource, name).Body(answer).Do(s.t.Context()).Error())
}

func TestNewImageWaitsForASecondPerson(t *testing.T) {
	s := newScene(t)
	s.apply(replicated("Deployment", "web", 1, ""))
	s.configure("checks", deployments, "fields: [spec.template], subjects: [{kind: User, name: bob}]")
	change := func(args ...string) {
		t.Helper()
		before := len(s.list(replicaSets, ""))
		changed := s.start("", args...)
		s.await(1, deployments, initialization.Staged)
		s.run("scale", "deployment/web", fmt.Sprint("--replicas=", before+1))
		s.settle()
		testkit.Equal(t, "the ReplicaSets before the approval", before, len(s.list(replicaSets, "")))
		testkit.Equal(t, "whether kubectl has returned", 0, len(changed))
		s.approve(deployments, "web")
		testkit.Must(t, testkit.Receive(t, changed))
	}
	revision := func(want string) {
		t.Helper()
		testkit.Until(t, "the revision is "+want, func() bool {
			return s.list(deployments, "")[0].GetAnnotations()["deployment.kubernetes.io/revision"] == want
		})
	}
	revision("1")
	change("set", "image", "deployment/web", "app=app:2")
	revision("2")
	// The controller gets this far only if it is not for ever copying our annotations.
	change("set", "image", "deployment/web", "app=app:1")
	revision("3")
	for _, set := range s.await(2, replicaSets, "") {
		testkit.Equal(t, "a ReplicaSet's record", "", set.GetAnnotations()[initialization.Checked])
	}
}

func TestStagedServiceKeepsNoPort(t *testing.T) {
	s := newScene(t)
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}")
	s.configure("checks", services, "subjects: [{kind: User, name: bob}]")
	patched := s.start("", "patch", "service", "web", "-p", `{"spec":{"type":"NodePort","ports":[{"port":80,"nodePort":30080}]}}`)
	s.await(1, services, initialization.Staged)
	s.approve(services, "web")
	testkit.Must(t, testkit.Receive(t, patched))
}

func TestServerPicksForAStagedService(t *testing.T) {
	s := newSerialScene(t) // No other test may take an address that is picked here.
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com, ports: [{port: 80}]}}")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: late}, spec: {ports: [{port: 80}]}}")
	s.configure("checks", services, "subjects: [{kind: User, name: bob}]")
	stage := func(name, spec string) (reviewed corev1.Service, patched <-chan error) {
		patched = s.start("", "patch", "service", name, "-p", `{"spec":`+spec+`}`)
		s.await(1, services, initialization.Staged)
		testkit.Must(t, json.Unmarshal(s.review(services, name).Object.Raw, &reviewed))
		return reviewed, patched
	}
	takesEffect := func(name, spec string) {
		t.Helper()
		reviewed, patched := stage(name, spec)
		s.approve(services, name)
		testkit.Must(t, testkit.Receive(t, patched))
		live, err := s.client.CoreV1().Services(s.namespace).Get(t.Context(), name, metav1.GetOptions{})
		testkit.Must(t, err)
		testkit.Equal(t, "the spec of "+name, reviewed.Spec, live.Spec)
	}
	takesEffect("web", `{"type":"NodePort"}`)
	takesEffect("alias", `{"type":"LoadBalancer","externalName":null,"externalTrafficPolicy":"Local"}`)

	reviewed, patched := stage("late", `{"type":"NodePort"}`)
	other := *s
	other.namespace = metav1.NamespacePublic
	other.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: sooner}, spec: {type: NodePort, ports: [{port: 80, nodePort: %d}]}}", reviewed.Spec.Ports[0].NodePort))
	s.approve(services, "late")
	s.fails(testkit.Receive(t, patched), "spec.ports gets another value")
	takesEffect("late", `{"type":"NodePort"}`)
}

func TestImmutableFieldOfACustomResource(t *testing.T) {
	s := newScene(t)
	s.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: disks.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {plural: disks, kind: Disk}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {
    type: object, properties: {zone: {type: string, maxLength: 1, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}}}}}]}}`)
	s.run("wait", "--for=condition=Established", "crd/disks.example.com")
	disks := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "disks"}
	s.gate(disks)
	created := s.start("{apiVersion: example.com/v1, kind: Disk, metadata: {name: one}, zone: a}", "create", "-f", "-")
	s.await(1, disks, pending)
	zone := func(name string) func(*unstructured.Unstructured) error {
		return func(obj *unstructured.Unstructured) error {
			return unstructured.SetNestedField(obj.Object, name, "zone")
		}
	}
	s.fails(s.answer(disks, "one", zone("long")), "Too long")
	testkit.Must(t, s.answer(disks, "one", zone("b")))
	testkit.Must(t, testkit.Receive(t, created))
	s.fails(s.try("", "patch", "disk", "one", "--type=merge", "-p", `{"zone":"c"}`), "is immutable")
}
