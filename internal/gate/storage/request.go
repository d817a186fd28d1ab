package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// WithRequests wraps the handler inside a server's chain, to do what takes a request's headers or body.
func WithRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch info, ok := request.RequestInfoFrom(req.Context()); {
		case !ok || !info.IsResourceRequest || info.Subresource != "" && info.Subresource != "status":
		case info.Verb == "list" && req.Header.Get("Kubectl-Command") == "kubectl delete":
			req = req.WithContext(context.WithValue(req.Context(), kubectlDeleteKey{}, true))
		case info.Verb != "create" && info.Verb != "update" && info.Verb != "patch":
		case req.ContentLength < 0 || req.ContentLength > 2*maxNesting:
			req = req.WithContext(req.Context())
			req.Body = &shallowBody{ReadCloser: req.Body}
		}
		next.ServeHTTP(w, req)
	})
}

// shallowBody ends in a refusal if it nests too deeply. Storage would refuse the object
// too, but only after the field manager, whose work grows with the square of the depth.
type shallowBody struct {
	io.ReadCloser
	read []byte
}

func (b *shallowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read = append(b.read, p[:n]...)
	if errors.Is(err, io.EOF) && bytes.Count(b.read, []byte("{"))+bytes.Count(b.read, []byte("[")) > maxNesting {
		text, _ := yaml.ToJSON(b.read) // What is neither YAML nor JSON is left to the handler.
		if levels := jsonNesting(text); levels > maxNesting {
			return n, tooDeep(levels)
		}
	}
	return n, err
}
