// Package options wires Vestibule into an API server.
//
// [AddTo] adds the gate to the admission options that a server has, and [Gate.Install] to its config.
// For a server that has none, [AdmissionOptions] takes the place of upstream's: add their flags,
// and call [AdmissionOptions.ApplyTo] once the rest of the config is in place.
package options
