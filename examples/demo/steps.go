package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/initialization/runner"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
)

const (
	sidecarName     = "sidecar.example.com"
	scanName        = "scan.example.com"
	approvalName    = "approve.example.com"
	trustedRegistry = "registry.example.com"
	// scanTime stands for the slow work that an admission webhook has no time for.
	scanTime = time.Second
)

func injectSidecar(log *timeline) runner.Func[samplev1.Workload] {
	return func(_ context.Context, req *runner.Request, w *samplev1.Workload) error {
		pod := &w.Spec.Template.Spec
		pod.Containers = append(pod.Containers, corev1.Container{Name: "logs", Image: trustedRegistry + "/logs:2.1"})
		log.say(sidecarName, `gets %q, created by %s, and adds the container "logs"`, w.Name, req.Creator.Username)
		return nil
	}
}

func scanImages(log *timeline) runner.CheckFunc[samplev1.Workload] {
	return func(ctx context.Context, req *runner.CheckRequest, _, w *samplev1.Workload) error {
		log.say(scanName, "starts to scan %s", images(w))
		select {
		case <-time.After(scanTime):
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, c := range w.Spec.Template.Spec.Containers {
			if !strings.HasPrefix(c.Image, trustedRegistry+"/") {
				log.say(scanName, "rejects %q", req.Name)
				return runner.Reject(fmt.Errorf("image %s is not from %s", c.Image, trustedRegistry))
			}
		}
		log.say(scanName, "finds nothing wrong, and passes %q", req.Name)
		req.Message = "nothing found"
		return nil
	}
}
