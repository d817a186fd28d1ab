package storage_test

import (
	"net/http"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

// reopen gives the resource new storage, as a restart would. With an unreadable object, its watch cache cannot fill.
func reopen(s scene) {
	s.t.Helper()
	s.redefine("[{op: add, path: /spec/versions/0/subresources, value: {status: {}}}]")
	s.await(s.path("?resourceVersion=0"), http.StatusTooManyRequests)
}

func TestAnUnreadableObjectStopsNoDeadline(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{
		"garbled":      "{not json",
		"its key lost": "k8s:enc:aesgcm:v1:lost:0123456789",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.gate(quickIgnore)
			s.plant(s.key("broken"), value)
			s.create("first").want(http.StatusCreated)
			reopen(s)
			s.create("second").want(http.StatusCreated)

			s.do(http.MethodDelete, s.path("/broken"), "application/json", `{"ignoreStoreReadErrorWithClusterBreakingPotential":true}`).want(http.StatusOK)
			testkit.Equal(t, "the list", []string{"first", "second"}, s.await(s.path(""), http.StatusOK).names())
			s.create("later").want(http.StatusCreated)
		})
	}
}

// The decoder of custom resources takes an object with the field items for a list, unless it is told otherwise.
func TestAnObjectWithItemsExpires(t *testing.T) {
	s := newScene(t)
	s.gate(quickFail)
	s.post(s.path(""), s.object("listlike", "", `,"items":null`)).want(http.StatusGatewayTimeout, "InitializerTimedOut")
}

func TestAPagedListNeedsNoWatchCache(t *testing.T) {
	s := newScene(t)
	for _, name := range []string{"a", "d", "e"} {
		s.create(name).want(http.StatusCreated)
	}
	s.gate(slow)
	for _, name := range []string{"b", "c", "f"} {
		s.stage(name, "", "")
	}
	s.plant(s.in("other").key("broken"), "{not json")
	reopen(s)

	names, page := s.get(s.path("?limit=2")).list()
	testkit.Equal(t, "the first page", []string{"a", "d"}, names)
	testkit.Equal(t, "the remaining count", nil, page.RemainingItemCount)
	names, page = s.get(s.path("?limit=2&continue=" + page.Continue)).list()
	testkit.Equal(t, "the second page", []string{"e"}, names)
	testkit.Equal(t, "the token after it", "", page.Continue)
	testkit.Equal(t, "an informer's first list", []string{"a", "d", "e"}, s.get(s.path("?limit=500&resourceVersion=0")).names())
}
