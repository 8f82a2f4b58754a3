# The files that every built-in policy hides. docs/secrets.md explains the patterns, and what they
# spare. Each name also stands for its backups, such as `key.pem~` and `credentials.json.old`.
version: 2

hidden: [
  # Settings of an application
  .env, ".env[-_]*", "*.env", .envrc, .envs/, .flaskenv, .dev.vars, local.settings.json,
  secrets/, .secrets, .secret, "*.secret", "*.secrets", secrets.json, secrets.yaml, secrets.yml,
  secrets.toml, secrets.ini, secrets.properties, ".env *", env.production, env.prod, env.staging,
  env.development, env.local,
  # Files that contain one value
  secrets.txt, secret.txt, "*[-_]secret.txt", password.txt, "*[-_]password.txt", token.txt,
  "*[-_]token.txt", "*api[-_]key.txt", apikey.txt, "*secret[-_]key.txt", "*private[-_]key.txt",
  .token, ".*[-_]token", .password, ".api[-_]key",
  # What editors keep beside them
  ".*env*.sw?", ".*secret*.sw?", ".*credential*.sw?", "#*env*#", "#*secret*#",
  # Keys
  .ssh/, .gnupg/, "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key", "*.pem",
  "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab", "*.kdbx",
  "*.ovpn", secring.gpg, .password-store/, sops/age/keys.txt,
  # Clouds and deployment
  .aws/credentials, .aws/sso/, .aws/cli/, .azure/accessTokens.json, ".azure/msal_*",
  .config/gcloud/, .s3cfg, .boto, rclone.conf, credentials.json, .credentials.json,
  credentials.yaml, credentials.yml, "*[-_]credentials.json", "client_secret*.json",
  "service-account*.json", "service_account*.json", "serviceAccount*.json",
  "*firebase-adminsdk*.json", .kube/config, kubeconfig, "*.kubeconfig", .dockercfg,
  .docker/config.json, "*.tfstate", "*.tfvars", .terraformrc, credentials.tfrc.json,
  .vault-token, ".vault[-_]pass*", "vault[-_]pass", "vault[-_]password", .databrickscfg,
  # Logins of tools
  .netrc, _netrc, .authinfo, .git-credentials, .config/gh/hosts.yml, .npmrc, .pypirc,
  .cargo/credentials, .gem/credentials, .m2/settings.xml, .gradle/gradle.properties,
  .composer/auth.json, .codex/auth.json, .claude.json, oauth_creds.json, huggingface/token,
  kaggle.json, .sentryclirc, .pgpass, .pg_service.conf, .my.cnf, .mylogin.cnf, .htpasswd,
  # What was typed
  ".*_history",
  # Where a root is or holds a home directory
  "~/.*", "~/Library/", "~/AppData/", "~/snap/"]
visible:
  [.env.example, .env.sample, .env.template, .env.dist, ".env.*.example", ".env.*.sample",
   example.env, sample.env, cacert.pem]
