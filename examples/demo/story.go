package main

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
)

const (
	watcher      = "watcher"
	pollInterval = 20 * time.Millisecond
)

// story plays the author, the approver and the watcher, and checks what they see.
type story struct {
	log      *timeline
	client   *gentype.ClientWithList[*samplev1.Workload, *samplev1.WorkloadList]
	approver *rest.RESTClient
	// seen gets each new set of images that the watcher sees.
	seen chan string
}

func restClientFor(config *rest.Config) (*rest.RESTClient, error) {
	config.APIPath, config.GroupVersion = "/apis", &samplev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(sample.NewScheme()).WithoutConversion()
	return rest.RESTClientFor(config)
}

func newStory(ctx context.Context, log *timeline, author, approver *rest.Config) (*story, error) {
	restClient, err := restClientFor(author)
	if err != nil {
		return nil, err
	}
	s := &story{log: log, seen: make(chan string, 16)}
	if s.approver, err = restClientFor(approver); err != nil {
		return nil, err
	}
	s.client = gentype.NewClientWithList(workloads.Resource, restClient, metav1.ParameterCodec, metav1.NamespaceDefault,
		func() *samplev1.Workload { return &samplev1.Workload{} }, func() *samplev1.WorkloadList { return &samplev1.WorkloadList{} })

	var stream watch.Interface
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		if stream, err = s.client.Watch(ctx, metav1.ListOptions{}); apierrors.IsForbidden(err) {
			return false, nil // the new role takes a moment to count
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(s.seen)
		last := ""
		for event := range stream.ResultChan() {
			w, ok := event.Object.(*samplev1.Workload)
			if ok && event.Type == watch.Deleted {
				log.say(watcher, "sees %q go", w.Name)
				s.seen <- ""
			} else if ok && images(w) != last {
				last = images(w)
				log.say(watcher, "sees %q with %s", w.Name, last)
				s.seen <- last
			}
		}
	}()
	return s, nil
}

func (s *story) tell(ctx context.Context) error {
	s.log.scene("A create waits for the initializer, the scan and an approval")
	s.log.say(creator, `creates "web", and waits`)
	w := &samplev1.Workload{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	w.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: trustedRegistry + "/web:1.0"}}
	if err := s.approved(ctx, "web:1.0 and logs:2.1", func() (*samplev1.Workload, error) { return s.client.Create(ctx, w, metav1.CreateOptions{}) }); err != nil {
		return err
	}

	s.log.scene("A later edit is held too")
	if err := s.approved(ctx, "web:1.1 and logs:2.1", func() (*samplev1.Workload, error) { return s.setImage(ctx, trustedRegistry+"/web:1.1") }); err != nil {
		return err
	}

	s.log.scene("An edit that is refused")
	_, err := s.setImage(ctx, "downloads.example.net/miner:6.6")
	if !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, initialization.CauseCheckRejected) {
		return fmt.Errorf("the edit was not rejected; its error is %v", err) //nolint:errorlint // err may be nil
	}
	s.log.say(creator, "gets 403 Forbidden: %v", err)

	// Events come in order, so if this one is next, the refused image was never live.
	s.log.say(creator, `deletes "web", which needs no check`)
	if err := s.client.Delete(ctx, "web", metav1.DeleteOptions{}); err != nil {
		return err
	}
	return s.expectSeen("")
}

// approved makes a write that Bob approves meanwhile, and after which "web" must have the images.
func (s *story) approved(ctx context.Context, want string, write func() (*samplev1.Workload, error)) error {
	approval := make(chan error, 1)
	go func() { approval <- s.approve(ctx) }()
	w, err := write()
	if err != nil {
		return err
	}
	records, err := initialization.ReadRecords(w)
	if err := cmp.Or(err, <-approval); err != nil {
		return err
	}
	if images(w) != want || !slices.Equal(records[approvalName].By, []string{approver}) || !slices.Equal(records[scanName].By, []string{scanner}) {
		return fmt.Errorf("the write returned %s with the records %+v", images(w), records)
	}
	s.log.say(creator, "gets her reply at last. The object records that %s approved it", records[approvalName].By[0])
	return s.expectSeen(want)
}

func (s *story) setImage(ctx context.Context, image string) (*samplev1.Workload, error) {
	s.log.say(creator, "sets the image %s, and waits", image)
	patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`, image)
	return s.client.Patch(ctx, "web", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
}

func (s *story) expectSeen(want string) error {
	if got, open := <-s.seen; got != want || !open {
		return fmt.Errorf("the watcher should have seen %q next, but saw %q", want, got)
	}
	return nil
}

// images names a Workload's images in short.
func images(w *samplev1.Workload) string {
	var names []string
	for _, c := range w.Spec.Template.Spec.Containers {
		names = append(names, path.Base(c.Image))
	}
	return strings.Join(names, " and ")
}
