// Package authn authenticates the users of a standalone server.
package authn

import (
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Tokens maps bearer tokens to their users.
type Tokens map[string]*user.DefaultInfo

// New returns an authenticator that knows tokens, and takes a request without one only at openPaths.
func New(tokens Tokens, openPaths []string) authenticator.Request {
	var open []apiserver.AnonymousAuthCondition
	for _, path := range openPaths {
		open = append(open, apiserver.AnonymousAuthCondition{Path: path})
	}
	return union.NewFailOnError(group.NewAuthenticatedGroupAdder(bearertoken.New(tokenfile.New(tokens))), anonymous.NewAuthenticator(open))
}
