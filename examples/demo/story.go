package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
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

var finishedContainers = []string{"app", "logs"}

// story plays the creator and the watcher, and checks what they see.
type story struct {
	log    *timeline
	client *gentype.ClientWithList[*samplev1.Workload, *samplev1.WorkloadList]
	events chan watch.Event
}

func newStory(ctx context.Context, log *timeline, config *rest.Config) (*story, error) {
	config.APIPath, config.GroupVersion = "/apis", &samplev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(sample.NewScheme()).WithoutConversion()
	restClient, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	s := &story{log: log, events: make(chan watch.Event, 16)}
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
		defer close(s.events)
		for event := range stream.ResultChan() {
			if w, ok := event.Object.(*samplev1.Workload); ok {
				log.say(watcher, "sees %s %q, with containers %s", event.Type, w.Name, strings.Join(containers(w), " and "))
				s.events <- event
			}
		}
	}()
	return s, nil
}

func (s *story) tell(ctx context.Context) error {
	s.log.scene("A Workload that passes")
	if err := s.createGood(ctx); err != nil {
		return err
	}
	s.log.scene("A Workload that is refused")
	if err := s.createBad(ctx); err != nil {
		return err
	}
	// Events come in order, so if this one is next, there was none for the refused Workload.
	s.log.scene("Afterwards, all is as usual")
	s.log.say(creator, `deletes "web"`)
	if err := s.client.Delete(ctx, "web", metav1.DeleteOptions{}); err != nil {
		return err
	}
	return s.expectEvent(watch.Deleted)
}

func (s *story) createGood(ctx context.Context) error {
	lookCtx, stopLooking := context.WithCancel(ctx)
	looked := make(chan error, 1)
	go func() { looked <- s.lookMeanwhile(lookCtx) }()
	created, err := s.create(ctx, "web", trustedRegistry+"/web:1.0")
	stopLooking()
	if err != nil {
		return err
	}
	if err := <-looked; err != nil {
		return fmt.Errorf("while the create was held: %w", err)
	}
	s.log.say(creator, "gets 201 Created at last, with containers %s", strings.Join(containers(created), " and "))
	if !isFinished(created) {
		return fmt.Errorf("the create returned an unfinished Workload: %+v", created)
	}
	return s.expectEvent(watch.Added)
}

// lookMeanwhile shows what reads return once the scan is under way.
func (s *story) lookMeanwhile(ctx context.Context) error {
	var state *initialization.State
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		list, err := s.client.List(ctx, metav1.ListOptions{LabelSelector: initialization.Label})
		if err != nil || len(list.Items) == 0 {
			return false, err
		}
		state, err = initialization.Read(&list.Items[0])
		return state != nil && state.Message != "", err
	})
	if err != nil {
		return err
	}
	list, err := s.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(list.Items) > 0 {
		return fmt.Errorf("an ordinary list shows %q", list.Items[0].Name)
	}
	s.log.say(watcher, "lists Workloads, and finds none")
	s.log.say(creator, `lists with "-l %s", and finds "web" waiting for %s: %s`, initialization.Label, state.Head(), state.Message)
	return nil
}

func (s *story) createBad(ctx context.Context) error {
	_, err := s.create(ctx, "miner", "downloads.example.net/miner:6.6")
	if !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, initialization.CauseRejected) {
		return fmt.Errorf(`the create of "miner" was not rejected; its error is %v`, err) //nolint:errorlint // err may be nil
	}
	s.log.say(creator, "gets 403 Forbidden: %v", err)
	if _, err := s.client.Get(ctx, "miner", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return fmt.Errorf(`"miner" is still there; the error of a get is %v`, err) //nolint:errorlint // err may be nil
	}
	s.log.say(creator, `asks for "miner", and gets 404: nothing is left of it`)
	return nil
}

func (s *story) create(ctx context.Context, name, image string) (*samplev1.Workload, error) {
	w := &samplev1.Workload{ObjectMeta: metav1.ObjectMeta{Name: name}}
	w.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	s.log.say(creator, "creates %q from %s, and waits", name, image)
	return s.client.Create(ctx, w, metav1.CreateOptions{})
}

func (s *story) expectEvent(want watch.EventType) error {
	event := <-s.events
	if w, ok := event.Object.(*samplev1.Workload); !ok || event.Type != want || w.Name != "web" || !isFinished(w) {
		return fmt.Errorf(`the watcher should have seen %s for the finished "web", but saw %+v`, want, event)
	}
	return nil
}

func isFinished(w *samplev1.Workload) bool {
	return !initialization.IsPending(w) && slices.Equal(containers(w), finishedContainers)
}

func containers(w *samplev1.Workload) []string {
	var names []string
	for _, c := range w.Spec.Template.Spec.Containers {
		names = append(names, c.Name)
	}
	return names
}
