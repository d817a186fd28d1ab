// Command tenant sets up each new namespace that is labelled as a tenant's: it gives it a quota, and
// makes its creator its administrator. Both are there when the create returns.
//
//	kubectl apply -f examples/tenant/setup.yaml
//	go run ./examples/tenant --kubeconfig .vestibule/admin.kubeconfig
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/initialization/runner"
)

const name = "tenant.example.com"

// setUp applies, because it may run twice. It needs no clean-up: a namespace that fails takes its content along.
func setUp(client kubernetes.Interface) runner.Func[corev1.Namespace] {
	return func(ctx context.Context, req *runner.Request, _ *corev1.Namespace) error {
		options := metav1.ApplyOptions{FieldManager: name}
		quota := coreapply.ResourceQuota("tenant", req.Name).WithSpec(coreapply.ResourceQuotaSpec().WithHard(corev1.ResourceList{
			corev1.ResourceConfigMaps:  resource.MustParse("10"),
			corev1.ResourceRequestsCPU: resource.MustParse("4"),
		}))
		if _, err := client.CoreV1().ResourceQuotas(req.Name).Apply(ctx, quota, options); err != nil {
			return err
		}
		binding := rbacapply.RoleBinding("tenant", req.Name).
			WithRoleRef(rbacapply.RoleRef().WithKind("ClusterRole").WithName("admin")).
			WithSubjects(rbacapply.Subject().WithKind(rbacv1.UserKind).WithName(req.Creator.Username))
		_, err := client.RbacV1().RoleBindings(req.Name).Apply(ctx, binding, options)
		return err
	}
}

func main() {
	kubeconfig := flag.String("kubeconfig", os.Getenv("KUBECONFIG"), "The file that says how to reach the server.")
	flag.Parse()
	if err := run(*kubeconfig); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1 // Someone waits for each of these requests.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runner.Run(ctx, config, runner.New(name, corev1.SchemeGroupVersion.WithResource("namespaces"), setUp(client)))
}
