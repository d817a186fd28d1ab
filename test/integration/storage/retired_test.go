package storage_test

import (
	"net/http"
	"testing"
)

func TestACreateOutlivesItsVersion(t *testing.T) {
	s := newScene(t)
	s.gate(quickIgnore)
	reply := make(chan response, 1)
	retire(s, func() {
		go func() { reply <- s.as("v2").create("orphan") }()
		s.await(s.path("/orphan"+optIn), http.StatusOK)
	})
	(<-reply).want(http.StatusCreated, `"apiVersion":"example.com/v2"`, `"name":"orphan"`)
}
