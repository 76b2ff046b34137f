use super::read_key;

/// Throwaway Ed25519 keys. The first two are from `openssl pkcs8 -topk8`: AES-256 with SHA-256, and
/// AES-128 with SHA-1. The third has AES-192, SHA-512, a key length and a salt of 64 bytes.
const ENCRYPTED_KEYS: [&str; 3] = [
    "-----BEGIN ENCRYPTED PRIVATE KEY-----
MIGbMFcGCSqGSIb3DQEFDTBKMCkGCSqGSIb3DQEFDDAcBAj7SbvsW2GW4wICCAAw
DAYIKoZIhvcNAgkFADAdBglghkgBZQMEASoEEBAMXRjOA35Yx/Nbx69k00sEQMhw
5czd8ldnbQxStVC7vkd3k67Vhtwx4Y21BFjRJ0ASQH/mk4egnGn7lPLs2WCDT9FR
HZH8UwO++MJKpgsyn2g=
-----END ENCRYPTED PRIVATE KEY-----",
    "-----BEGIN ENCRYPTED PRIVATE KEY-----
MIGNMEkGCSqGSIb3DQEFDTA8MBsGCSqGSIb3DQEFDDAOBAiT8Il+BBIkFgICCAAw
HQYJYIZIAWUDBAECBBBSf6jTEtl2g/Kb0CfVtrlvBEDkOcn+aUAkkNFRiOaH/V+I
yY5cT2GDIfGVNePYzgats+3aaNYaWWssKBbU5RK05P2xJxOCy8/r/Zeifquemqy+
-----END ENCRYPTED PRIVATE KEY-----",
    "-----BEGIN ENCRYPTED PRIVATE KEY-----
MIHYMIGTBgkqhkiG9w0BBQ0wgYUwZAYJKoZIhvcNAQUMMFcEQF1upGHAWw0qG7gR
fbZhoJ4BCFoP7i/EmNSd1zwO1t8m46urHaZj4hSR+1LT1ayihHr5N/3UgEu3OboI
ytHj05QCAggAAgEYMAwGCCqGSIb3DQILBQAwHQYJYIZIAWUDBAEWBBDfYLa3xdDT
+SuZ4phxfmuOBEA03A9LGd8z52T6QoNbmzsr4Ug5xVUqw8zrror4Ads5MDas5rUe
464NvChDjgMDpG0wDSCmz1V7ZOeagQ9HCv9X
-----END ENCRYPTED PRIVATE KEY-----",
];

#[test]
fn an_encrypted_key_is_read_only_with_its_passphrase() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for pem in ENCRYPTED_KEYS {
        std::fs::write(&file, pem).unwrap();
        let key = read_key(file.path(), Some("sesame")).unwrap();
        assert!(aws_lc_rs::signature::Ed25519KeyPair::from_pkcs8(key.secret_der()).is_ok());
        assert!(read_key(file.path(), Some("barley")).unwrap_err().contains("does not open"));
        assert!(read_key(file.path(), None).unwrap_err().contains("no passphrase"));
        for cut in (40..pem.len() - 40).step_by(4) {
            std::fs::write(&file, &pem[..cut]).unwrap();
            assert!(read_key(file.path(), Some("sesame")).is_err());
        }
    }
}
