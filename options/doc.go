// Package options wires Vestibule into an API server.
//
// [AdmissionOptions] takes the place of the admission options of k8s.io/apiserver:
// get them from [TakeOver], add their flags, and call [AdmissionOptions.ApplyTo]
// once the rest of the server's config is in place.
package options
