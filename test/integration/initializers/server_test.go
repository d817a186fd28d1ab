package initializers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/features"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	featuregatetesting "k8s.io/component-base/featuregate/testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestRestart(t *testing.T) {
	t.Parallel()
	config := serverConfig("--initializer-wait=2m")
	config.DataDir = t.TempDir()
	server := vestibuletest.Start(t, config)
	s := sceneIn(t, server, "patient", workloads, stepA, stepB)
	doomed := sceneIn(t, server, "doomed", workloads, stepA+", timeoutSeconds: 2")

	create := s.hold("named")
	s.finish(s.ivy, "named").want(http.StatusOK)
	before := s.read("named")
	child := s.alice.start(http.MethodPost, s.path(), jsonType, s.manifest("'', generateName: child-"))
	testkit.Until(t, "the child is stored", func() bool { return len(s.admin.get(s.path()+optIn).names()) == 2 })
	doomed.stage("doomed")
	testkit.Must(t, server.Stop())
	create.want(http.StatusGatewayTimeout, stepB).because(initialization.CauseUninitialized)
	child.want(http.StatusGatewayTimeout).because(initialization.CauseWithdrawn)

	// With the plugin off, nothing new is gated, and what is pending is still guarded and still expires.
	config.Args = []string{"--disable-admission-plugins=Initializers", "--pending-get-status=202", "--pending-observers=olga"}
	s = s.on(vestibuletest.Start(t, config))
	doomed.on(s.server).awaitGone("doomed")
	testkit.Until(t, "the child is gone", func() bool { return len(s.admin.get(s.path()+optIn).names()) == 1 })

	testkit.Equal(t, "the pending object", before, s.read("named"))
	s.alice.get(s.path("named")).want(http.StatusAccepted, stepB)
	testkit.Equal(t, "the list", nil, s.alice.get(s.path()).names())
	testkit.Equal(t, "an observer's list", []string{"named"}, s.user("olga", "system:authenticated").get(s.path()).names())
	s.alice.merge(s.path("named"), clearMarks).want(http.StatusForbidden)
	s.finish(s.ivy, "named").want(http.StatusOK)
	s.waitsFor("named")

	s.alice.post(s.path(), s.manifest("free")).want(http.StatusCreated)
	if reply := s.alice.post(s.path(), s.manifest(claim("claimed", stepA))).want(http.StatusCreated); !strings.Contains(reply.warnings(), "is off") {
		t.Errorf("no warning says that the annotation was dropped: %q", reply.warnings())
	}
	s.waitsFor("claimed")
}

func TestLimitsOfTheHold(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--max-held-creates=2", "--initializer-wait=2m")), "limits", configMaps, stepA)
	first, second := s.hold("first"), s.hold("second")
	refused := s.alice.post(s.path(), s.manifest("third")).want(http.StatusTooManyRequests, "--max-held-creates")
	testkit.Equal(t, "Retry-After", "1", refused.header.Get("Retry-After"))
	s.admin.get(s.path("third") + optIn).want(http.StatusNotFound)
	s.stage("not-held")

	s.finish(s.ivy, "first").want(http.StatusOK)
	first.want(http.StatusCreated)
	// A create that fails gives its place back.
	for range 3 {
		testkit.Until(t, "there is room", func() bool { return s.alice.post(s.path(), s.manifest("second")).code == http.StatusConflict })
	}
	third := s.hold("third")
	s.alice.delete(s.path()).want(http.StatusOK)
	second.want(http.StatusConflict)
	third.want(http.StatusConflict)
}

func TestConfigurationFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(apiVersion, name string) {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "gate.yaml"), fmt.Appendf(nil, "\uFEFF# saved on Windows\r\n---\r\napiVersion: %s\r\nkind: InitializerConfiguration\r\n"+
			"metadata: {name: z}\r\ninitializers:\r\n- {name: %s, rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*']}]}\r\n", apiVersion, name), 0o600))
	}
	write("admissionregistration.k8s.io/v1alpha1", stepC)
	// The wildcard's initializer is dead, and yet namespaces, RBAC and configurations can be written.
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-config="+dir, "--initializer-wait=1s")), "files", configMaps, stepA)
	s.alice.post(s.path(), s.manifest("one")).want(http.StatusGatewayTimeout, stepC)
	s.waitsFor("one", stepC, stepA)
	s.admin.merge(configurations+"/files", `{"metadata":{"labels":{"edited":"yes"}}}`).want(http.StatusOK)
	s.admin.delete(configurations + "/files").want(http.StatusOK)

	write("vestibule.dev/v1alpha1", stepB)
	testkit.Until(t, "the file is reloaded", func() bool {
		return strings.Contains(s.alice.post(s.path()+"?dryRun=All", s.manifest("two")).warnings(), stepB)
	})
}

func TestDeletingADefinitionEndsItsHeldCreates(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-wait=2m")), "definition", widgets, stepA)
	const definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com"

	// A change of the definition replaces the resource's storage under the held create.
	create := s.hold("survivor")
	s.admin.do(http.MethodPatch, definition, jsonPatch,
		[]byte(`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/color","value":{"type":"string","default":"red"}}]`)).want(http.StatusOK)
	testkit.Until(t, "the new schema is served", func() bool {
		return strings.Contains(string(s.admin.get(s.path("survivor")+optIn).body), `"color":"red"`)
	})
	s.finish(s.ivy, "survivor").want(http.StatusOK)
	create.want(http.StatusCreated)

	create = s.hold("doomed, finalizers: [example.com/never-told]")
	s.admin.delete(definition).want(http.StatusOK)
	create.want(http.StatusConflict).because(initialization.CauseDeleted)
	testkit.Until(t, "the definition is gone", func() bool { return s.admin.get(definition).code == http.StatusNotFound })
}

// This test is not parallel, since a feature gate is the whole process's.
func TestFailureIsInTheMediaTypeAskedFor(t *testing.T) {
	featuregatetesting.SetFeatureGateDuringTest(t, utilfeature.DefaultFeatureGate, features.CBORServingAndStorage, true)
	s := sceneIn(t, vestibuletest.Start(t, serverConfig()), "binary", widgets, stepA)
	s.alice.accept = runtime.ContentTypeCBOR
	create := s.hold("one")
	s.answer(s.ivy, "one", rejection("no")).want(http.StatusOK)
	testkit.Equal(t, "the content type", runtime.ContentTypeCBOR, create.want(http.StatusForbidden).header.Get("Content-Type"))
}
