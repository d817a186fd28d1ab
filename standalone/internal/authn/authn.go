// Package authn authenticates the users of a standalone server.
package authn

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/internal/manifest"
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

// ReadTokens reads a token file in kube-apiserver's format. An empty path gives no tokens.
func ReadTokens(path string) (Tokens, error) {
	if path == "" {
		return Tokens{}, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--token-auth-file: %w", err)
	}
	tokens, err := parseTokens(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("--token-auth-file %q: %w", path, err)
	}
	return tokens, nil
}

// parseTokens never quotes a token in an error.
func parseTokens(r io.Reader) (Tokens, error) {
	reader := csv.NewReader(manifest.Text(r))
	reader.FieldsPerRecord, reader.Comment, reader.TrimLeadingSpace = -1, '#', true
	tokens := Tokens{}
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return tokens, nil
		} else if err != nil {
			return nil, err
		}
		for i := range record {
			record[i] = strings.TrimSpace(record[i])
		}
		line, _ := reader.FieldPos(0)
		switch {
		case strings.Join(record, "") == "" || strings.HasPrefix(record[0], "#"):
			continue
		case strings.EqualFold(record[0], "token"): // A header must not become a user whose token is "token".
			continue
		case strings.Contains(strings.Join(record, ""), "\r"):
			return nil, fmt.Errorf("line %d: a carriage return without a line feed; end lines with LF or CRLF", line)
		case len(record) < 3 || record[0] == "" || record[1] == "":
			return nil, fmt.Errorf(`line %d: want token,user,uid and optionally "group1,group2"`, line)
		case len(record) > 4 && strings.Join(record[4:], "") != "":
			return nil, fmt.Errorf(`line %d: more than four columns; put several groups in double quotes, as in "group1,group2"`, line)
		case strings.ContainsFunc(record[0], unicode.IsSpace) || strings.Contains(record[0], ";"):
			return nil, fmt.Errorf("line %d: a token cannot hold white space or a semicolon; separate the columns with commas", line)
		case tokens[record[0]] != nil:
			return nil, fmt.Errorf("line %d: the token is already that of user %q", line, tokens[record[0]].Name)
		}
		u := &user.DefaultInfo{Name: record[1], UID: record[2]}
		if len(record) > 3 {
			for name := range strings.SplitSeq(record[3], ",") {
				if name = strings.TrimSpace(name); name != "" {
					u.Groups = append(u.Groups, name)
				}
			}
		}
		tokens[record[0]] = u
	}
}
