package registry

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/server/apigroup"
)

func table() apigroup.Table[*api.Workload] {
	return apigroup.Table[*api.Workload]{
		{Name: "Ready", Description: "Ready pods, out of those desired.", Cell: func(w *api.Workload) string {
			return fmt.Sprintf("%d/%d", w.Status.ReadyReplicas, w.Spec.Replicas)
		}},
		{Name: "Class", Description: "The kind of capacity that the pods run on.", Cell: func(w *api.Workload) string {
			return cmp.Or(w.Spec.Class, "<none>")
		}},
		{Name: "Images", Description: "The image of each container.", Cell: func(w *api.Workload) string {
			var images []string
			for _, container := range w.Spec.Template.Spec.Containers {
				images = append(images, container.Image)
			}
			return strings.Join(images, ",")
		}},
	}
}
