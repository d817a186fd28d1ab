package runner_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

// entries is a log that many goroutines may write.
type entries chan string

func (e entries) Write(p []byte) (int, error) {
	e <- string(bytes.TrimSuffix(p, []byte("\n")))
	return len(p), nil
}

func TestNameCannotForgeALogLine(t *testing.T) {
	s := newScene(t)
	roles := rbacv1.SchemeGroupVersion.WithResource("clusterroles")
	s.configure(roles, v1alpha1.Initializer{Name: s.a})
	log := make(entries, 1000)
	ctx, stop := context.WithCancel(klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log)))))
	defer stop()
	calls := 0
	stopped := make(chan error, 1)
	go func() {
		stopped <- runner.Run(ctx, server.Admin(), runner.New(s.a, roles, func(ctx context.Context, req *runner.Request, _ *rbacv1.ClusterRole) error {
			switch calls++; calls {
			case 1:
				return fmt.Errorf("cannot check %s", req.Name)
			case 2:
				panic(req.Name)
			}
			klog.FromContext(ctx).Info("Checked")
			return nil
		}))
	}()
	_, err := kubernetes.NewForConfigOrDie(server.Admin()).RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: s.name + "x\" y=\"z\nforged\x1b[2J", Labels: map[string]string{"scene": s.name}},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)
	stop()
	testkit.Must(t, testkit.Receive(t, stopped))

	named := 0
	for len(log) > 0 {
		entry := <-log
		if strings.Contains(entry, `object="`+s.name+`x\" y=\"z\nforged\x1b[2J"`) {
			named++
		}
		if strings.Contains(entry, "\nforged") || strings.Contains(entry, "\x1b") {
			t.Errorf("the name is not quoted in %q", entry)
		}
	}
	if named < 4 {
		t.Errorf("%d entries name the object, want two retries, the panic and the function's own", named)
	}
}
