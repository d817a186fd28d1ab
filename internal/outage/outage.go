// Package outage tells an error that may pass from a verdict on the request.
package outage

import (
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Code reports whether a reply with the code says nothing about the request, so that it can be sent again.
func Code(code int32) bool {
	return code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// Is reports whether a client's request failed with an outage: it got no reply, or one with such a code.
func Is(err error) bool {
	var status apierrors.APIStatus
	return err != nil && (!errors.As(err, &status) || Code(status.Status().Code))
}

// Refusal returns the status with which admission refused a request, and false if err is an outage.
func Refusal(err error) (metav1.Status, bool) {
	known, ok := err.(apierrors.APIStatus) // The server answers 500 for a wrapped status.
	if !ok {
		return metav1.Status{}, false
	}
	status := known.Status()
	// Upstream's plugins answer 403 while their caches fill.
	unready := status.Code == http.StatusForbidden && strings.HasSuffix(status.Message, "not yet ready to handle request")
	return status, !Code(status.Code) && !unready
}
