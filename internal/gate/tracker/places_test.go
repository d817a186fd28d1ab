package tracker

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPlacesAreSharedOut(t *testing.T) {
	places := NewPlaces(4)
	var taken []*Place
	for _, user := range "aaaaabbbcde" {
		if place, err := places.Take(string(user)); err == nil {
			taken = append(taken, place)
		}
	}
	holders := ""
	for _, place := range taken {
		select {
		case <-place.Lost():
		default:
			holders += place.user
		}
		place.Release()
	}
	if diff := cmp.Diff("abcd", holders); diff != "" {
		t.Errorf("the users who hold a place (-want +got):\n%s", diff)
	}
	if places.Taken() != 0 || len(places.byUser) != 0 {
		t.Errorf("%d places of %d users are taken after all were released", places.Taken(), len(places.byUser))
	}
}
