package storage_test

import (
	"net/http"
	"strings"
	"testing"
)

// A dry run never reaches storage, so its refusal shows that the request itself was checked.
func TestDeepRequestsAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	s := newScene(t)
	const limit = "the limit is 1000"
	deep := s.object("deep", "", `,"spec":`+nested("a", 1500))
	s.post(s.path("?dryRun=All"), deep).want(http.StatusBadRequest, limit)
	s.do(http.MethodPatch, s.path("/deep?dryRun=All&fieldManager=m"), "application/apply-patch+yaml", "# YAML\n"+deep).want(http.StatusBadRequest, limit)
	s.post(s.path(""), s.object("deeper", "", `,"spec":`+nested("a", 9998))).want(http.StatusBadRequest, limit)

	s.do(http.MethodPost, s.path(""), "application/yaml",
		"apiVersion: example.com/v1\nkind: K"+s.plural+"\nmetadata: {name: text}\nspec: |\n  "+strings.Repeat("{", 3000)).want(http.StatusCreated)
}
