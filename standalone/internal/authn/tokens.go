package authn

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

var (
	// commentStart spares a mark within a word, as in an issuer's URL.
	commentStart = regexp.MustCompile(`(^|\s)(#|//)|#\s`)
	// garbled matches control characters, a byte order mark, and what stands for bytes that are not UTF-8.
	garbled = regexp.MustCompile(`[\p{Cc}\x{FEFF}\x{FFFD}]`)
	// otherQuote matches what CSV does not take for an opening quote.
	otherQuote = regexp.MustCompile(`^['‘“„]`)
	userHeader = regexp.MustCompile(`(?i)^(user|name|user[ _-]?name)$`)
)

// parseTokens reads a token file in kube-apiserver's format, which must have a user.
func parseTokens(r io.Reader) (Tokens, error) {
	text, err := io.ReadAll(manifest.Text(r))
	if err != nil {
		return nil, err
	}
	tokens, err := parseLines(string(text))
	if err == nil && len(tokens) == 0 {
		return nil, errors.New(`the file holds no user; add a line of the form token,user,uid,"group1,group2", or leave out the flag`)
	}
	return tokens, err
}

// parseLines never quotes a token in an error.
func parseLines(text string) (Tokens, error) {
	tokens := Tokens{}
	for i, line := range strings.Split(text, "\n") {
		if err := tokens.addLine(strings.TrimRightFunc(line, unicode.IsSpace)); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return tokens, nil
}

func (t Tokens) addLine(line string) error {
	if strings.Contains(line, "\r") {
		return errors.New("a carriage return without a line feed; end lines with LF or CRLF")
	}
	if line == "" || strings.HasPrefix(strings.TrimSpace(line), "#") {
		return nil
	}
	record, err := splitColumns(line)
	switch {
	case err != nil:
		return err
	case strings.Join(record, "") == "" || strings.HasPrefix(record[0], "#"): // A spreadsheet pads and quotes.
		return nil
	case len(record) < 3 || record[0] == "" || record[1] == "":
		return errors.New(`want token,user,uid and optionally "group1,group2"`)
	case strings.EqualFold(record[0], "token") && userHeader.MatchString(record[1]):
		return nil
	case strings.EqualFold(record[0], "token"):
		return errors.New(`"token" is a column's name; choose another token, or begin a header with #`)
	case len(record) > 4 && strings.Join(record[4:], "") != "":
		return errors.New(`more than four columns; put several groups in double quotes, as in "group1,group2"`)
	case strings.ContainsFunc(record[0], unicode.IsSpace) || strings.Contains(record[0], ";"):
		return errors.New("a token cannot hold white space or a semicolon; separate the columns with commas")
	case t[record[0]] != nil:
		return fmt.Errorf("the token is already that of user %q", t[record[0]].Name)
	}
	u := &user.DefaultInfo{Name: record[1], UID: record[2]}
	if len(record) > 3 {
		for name := range strings.SplitSeq(record[3], ",") {
			if name = strings.TrimSpace(name); name != "" {
				u.Groups = append(u.Groups, name)
			}
		}
	}
	t[record[0]] = u
	return nil
}

// splitColumns refuses what would become part of a name against its writer's intent.
func splitColumns(line string) ([]string, error) {
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	record, err := reader.Read()
	if err != nil {
		return nil, errors.New("double quotes must enclose a whole column on one line, and a comment needs a line of its own")
	}
	for i := range record {
		record[i] = strings.TrimSpace(record[i])
		_, start := reader.FieldPos(i)
		quoted := strings.HasPrefix(line[start-1:], `"`)
		switch bad := []rune(garbled.FindString(record[i])); {
		case !quoted && commentStart.MatchString(record[i]):
			return nil, errors.New("a comment needs a line of its own; if this is part of a name, put the column in double quotes")
		case !quoted && otherQuote.MatchString(record[i]):
			return nil, errors.New(`use straight double quotes, as in "group1,group2"`)
		case len(bad) > 0:
			return nil, fmt.Errorf("the character %U cannot be in a column; save the file as plain UTF-8", bad[0])
		}
	}
	return record, nil
}
